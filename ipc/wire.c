#include "ipc/wire.h"

#include <stdlib.h>

#include "lib/base/table.h"
#include "lib/http/sequence.h"
#include "lib/net/stream.h"

enum {
    BACKLOG_FULL = 4 * 1024 * 1024,    /* above this, sources wait their turn */
    BACKLOG_BUSY = 256 * 1024 * 1024,  /* no new exchanges */
    BACKLOG_LIMIT = 768 * 1024 * 1024, /* the peer has stopped reading */
    BATCH_ROOM = 32 * 1024,            /* spares a turn's frames from being copied as they grow */
    RESUMED_AT_ONCE = 32,
    DETAIL_LIMIT = 4096,
};

struct wire {
    struct loop *loop;
    struct stream *stream;
    struct wire_owner owner;
    struct table by_number;
    struct channel *latest; /* or null; an exchange's frames mostly come together */
    struct list channels;
    struct list waiting; /* channels that have credit, and are paused by the backlog */
    struct timer next_turn;
    uint64_t last_number;
    uint64_t data_number; /* of the exchange whose DATA frame has come in part */
    size_t data_missing;  /* of that frame, or 0 */
    bool jammed;
    struct http_field fields[HTTP_FIELD_LIMIT];
};

/* One exchange's share of the wire. */
struct channel {
    struct http_end end;
    struct wire *wire;
    struct link link;
    struct link waiting;
    uint64_t number;
    size_t sent;     /* and not yet credited by the peer */
    size_t received; /* and not yet credited by us */
    struct http_sequence incoming;
    void (*on_sent)(struct http_end *end); /* null in the broker */
    struct task release;
};

static bool is_broker(const struct wire *wire)
{
    return wire->owner.accept != NULL;
}

static struct slice key_of(const uint64_t *number)
{
    return slice_bytes(number, sizeof *number);
}

static bool is_jammed(struct wire *wire)
{
    if (stream_backlog(wire->stream) > BACKLOG_LIMIT) {
        wire->jammed = true;
        stream_wake(wire->stream);
    }
    return wire->jammed;
}

static size_t put_frame(struct wire *wire, const struct frame *frame)
{
    if (is_jammed(wire))
        return 0;
    struct buffer *output = stream_output(wire->stream);
    if (!output->data)
        buffer_reserve(output, BATCH_ROOM);
    return frame_encode(frame, output);
}

static void release_channel(struct task *task)
{
    free(CONTAINER_OF(task, struct channel, release));
}

static struct channel *find_channel(struct wire *wire, uint64_t number)
{
    if (!wire->latest || wire->latest->number != number)
        wire->latest = table_get(&wire->by_number, key_of(&number));
    return wire->latest;
}

static void forget_channel(struct channel *channel)
{
    channel->wire->latest = NULL;
    table_remove(&channel->wire->by_number, key_of(&channel->number));
    list_remove(&channel->link);
    list_remove(&channel->waiting);
    task_schedule(channel->wire->loop, &channel->release);
}

static struct channel *channel_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct channel, end);
}

static bool is_backlogged(struct wire *wire)
{
    return stream_backlog(wire->stream) > BACKLOG_FULL && stream_is_congested(wire->stream);
}

/* Credit bounds one exchange. Thousands of them are bounded by taking turns. */
static void update_flow(struct channel *channel)
{
    const struct http_end *source = channel->end.peer;
    bool is_narrow = source && source->is_narrow;
    bool has_credit = channel->sent < (is_narrow ? HTTP_NARROW_WINDOW : WIRE_WINDOW);
    if (has_credit && !channel->waiting.list && is_backlogged(channel->wire))
        list_append(&channel->wire->waiting, &channel->waiting);
    http_set_full(&channel->end, !has_credit || channel->waiting.list);
}

static void resume_some(struct timer *timer)
{
    struct wire *wire = CONTAINER_OF(timer, struct wire, next_turn);
    if (is_backlogged(wire))
        return;
    for (size_t i = 0; i < RESUMED_AT_ONCE && wire->waiting.first; i++)
        update_flow(CONTAINER_OF(list_shift(&wire->waiting), struct channel, waiting));
    if (wire->waiting.first)
        timer_set(timer, 1);
}

/* Data counts without its framing, since a source bounds its bytes and not its pieces. */
static size_t cost_of(const struct frame *frame)
{
    if (frame->type == FRAME_DATA)
        return frame->bytes.length;
    return frame->type == FRAME_HEAD ? frame->size : 0;
}

static void on_head(struct http_end *end, struct http_head *head)
{
    struct channel *channel = channel_of(end);
    /* Only the origin's 101 lets the proxy send bytes that are not a request. */
    if (head->status == 101)
        channel->incoming = (struct http_sequence){SEQUENCE_BODY, HTTP_LENGTH_UNKNOWN};
    channel->sent +=
        put_frame(channel->wire, &(struct frame){FRAME_HEAD, channel->number, .head = *head});
    update_flow(channel);
}

static void on_data(struct http_end *end, struct slice data)
{
    struct channel *channel = channel_of(end);
    struct wire *wire = channel->wire;
    channel->sent += data.length;
    for (; data.length && !is_jammed(wire); data = slice_drop(data, FRAME_DATA_LIMIT)) {
        struct slice piece = slice_take(data, FRAME_DATA_LIMIT);
        frame_encode_data_start(channel->number, piece.length, stream_output(wire->stream));
        stream_write(wire->stream, piece);
    }
    update_flow(channel);
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    struct channel *channel = channel_of(end);
    put_frame(channel->wire,
              &(struct frame){FRAME_FINISH, channel->number, .head.fields = *trailers});
}

static void give_credit(struct http_end *end)
{
    struct channel *channel = channel_of(end);
    if (!end->peer || end->paused || channel->received < HTTP_NARROW_WINDOW / 2)
        return;
    uint32_t credit = (uint32_t)channel->received;
    channel->received = 0;
    put_frame(channel->wire, &(struct frame){FRAME_CREDIT, channel->number, .credit = credit});
}

static void on_closed(struct http_end *end, struct failure failure)
{
    struct channel *channel = channel_of(end);
    failure.detail = slice_take(failure.detail, DETAIL_LIMIT);
    put_frame(channel->wire, &(struct frame){FRAME_CLOSE, channel->number, .failure = failure});
    forget_channel(channel);
}

static struct channel *add_channel(struct wire *wire)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, give_credit,
                                                  on_closed};
    struct channel *channel = allocate(sizeof *channel);
    channel->end.handlers = &handlers;
    channel->wire = wire;
    channel->number = ++wire->last_number;
    channel->release.run = release_channel;
    table_put(&wire->by_number, key_of(&channel->number), channel);
    list_append(&wire->channels, &channel->link);
    wire->latest = channel;
    return channel;
}

struct http_end *wire_open(struct wire *wire, const struct opening *opening,
                           void (*sent)(struct http_end *end))
{
    if (wire->channels.count == WIRE_EXCHANGE_LIMIT || stream_backlog(wire->stream) > BACKLOG_BUSY)
        return NULL;
    struct channel *channel = add_channel(wire);
    channel->on_sent = sent;
    put_frame(wire, &(struct frame){FRAME_OPEN, channel->number, .opening = *opening});
    return &channel->end;
}

void wire_report_sent(struct http_end *end)
{
    REQUIRE(end->peer && end->peer->handlers->head == on_head);
    struct channel *channel = channel_of(end->peer);
    put_frame(channel->wire, &(struct frame){.type = FRAME_SENT, .exchange = channel->number});
}

/* Each of these takes one type of frame, and names the breach if there is one. */

static void reject_message(struct channel *channel)
{
    struct failure failure =
        failure_of(is_broker(channel->wire) ? REFUSAL_MALFORMED : REFUSAL_ORIGIN_MALFORMED,
                   "it is not valid HTTP, or is too large");
    on_closed(&channel->end, failure);
    http_close(&channel->end, failure);
}

static const char *take_head(struct channel *channel, struct frame *frame)
{
    struct http_head *head = &frame->head;
    if (!http_sequence_head(&channel->incoming, head))
        return "a second head";
    if (is_broker(channel->wire) ? http_request_is_valid(head) : http_reply_is_valid(head))
        http_send_head(&channel->end, head);
    else
        reject_message(channel);
    return NULL;
}

static const char *take_data(struct channel *channel, struct frame *frame)
{
    if (!http_sequence_data(&channel->incoming, frame->bytes.length))
        return "data outside the declared body";
    http_send_data(&channel->end, frame->bytes);
    return NULL;
}

static const char *take_finish(struct channel *channel, struct frame *frame)
{
    if (!http_sequence_finish(&channel->incoming))
        return "a finish before the end of the declared body";
    if (http_trailers_are_valid(&frame->head.fields))
        http_send_finish(&channel->end, &frame->head.fields);
    else
        reject_message(channel);
    return NULL;
}

static const char *take_credit(struct channel *channel, struct frame *frame)
{
    if (frame->credit > channel->sent)
        return "credit for more than was sent";
    channel->sent -= frame->credit;
    update_flow(channel);
    return NULL;
}

static const char *take_sent(struct channel *channel, struct frame *frame)
{
    (void)frame;
    if (is_broker(channel->wire))
        return "a report that only the broker can make";
    channel->on_sent(channel->end.peer);
    return NULL;
}

/* The broker writes the reason into the audit log, so the proxy cannot choose freely. */
static bool proxy_may_close_with(enum refusal refusal)
{
    return refusal == REFUSAL_NONE || refusal == REFUSAL_MALFORMED || refusal == REFUSAL_TIMEOUT ||
           refusal == REFUSAL_BODY_TOO_LARGE || refusal == REFUSAL_HEAD_TOO_LARGE ||
           refusal == REFUSAL_ORIGIN_MALFORMED || refusal == REFUSAL_LIMIT ||
           refusal == REFUSAL_OVERLOADED;
}

static const char *take_close(struct channel *channel, struct frame *frame)
{
    if (is_broker(channel->wire) && !proxy_may_close_with(frame->failure.refusal))
        return "a reason that only the broker can find";
    forget_channel(channel);
    http_close(&channel->end, frame->failure);
    return NULL;
}

static const char *take_open(struct wire *wire, const struct frame *frame)
{
    if (!is_broker(wire) || frame->exchange != wire->last_number + 1 ||
        wire->channels.count == WIRE_EXCHANGE_LIMIT)
        return "an exchange that may not be opened";
    struct http_end *exchange = wire->owner.accept(wire->owner.context, &frame->opening);
    if (!exchange)
        return "an exchange for an unknown sandbox or policy";
    http_link(&add_channel(wire)->end, exchange);
    return NULL;
}

static const char *take_frame(struct wire *wire, struct frame *frame)
{
    static const char *(*const takers[FRAME_TYPE_COUNT])(struct channel *, struct frame *) = {
        [FRAME_HEAD] = take_head,     [FRAME_DATA] = take_data,   [FRAME_FINISH] = take_finish,
        [FRAME_CREDIT] = take_credit, [FRAME_CLOSE] = take_close, [FRAME_SENT] = take_sent,
    };
    if (frame->type == FRAME_OPEN)
        return take_open(wire, frame);
    if (!takers[frame->type] || frame->exchange > wire->last_number)
        return "an unexpected frame";

    /* Frames may still be on their way for an exchange that this side has closed. */
    struct channel *channel = find_channel(wire, frame->exchange);
    if (!channel)
        return NULL;
    channel->received += cost_of(frame);
    if (channel->received > WIRE_WINDOW + HTTP_BURST_LIMIT)
        return "more data than it had credit for";
    const char *breach = takers[frame->type](channel, frame);
    give_credit(&channel->end);
    return breach;
}

/* What has come of a DATA frame counts as a frame, since keeping it would mean copying it. */
static enum frame_result next_frame(struct wire *wire, struct buffer *input, struct frame *frame)
{
    if (!wire->data_missing) {
        enum frame_result result = frame_decode(buffer_slice(input), wire->fields, frame);
        if (result != FRAME_INCOMPLETE || buffer_length(input) == 0)
            return result;
        buffer_consume(input, frame_decode_data_start(buffer_slice(input), &wire->data_number,
                                                      &wire->data_missing));
    }
    struct slice part = slice_take(buffer_slice(input), wire->data_missing);
    wire->data_missing -= part.length;
    *frame = (struct frame){FRAME_DATA, wire->data_number, part.length, .bytes = part};
    return part.length ? FRAME_COMPLETE : FRAME_INCOMPLETE;
}

static void advance(void *owner)
{
    struct wire *wire = owner;
    struct buffer *input = &wire->stream->input;
    const char *breach = NULL;
    while (!breach) {
        struct frame frame;
        enum frame_result result = next_frame(wire, input, &frame);
        if (result == FRAME_INCOMPLETE)
            break;
        if (result == FRAME_INVALID) {
            breach = "a malformed frame";
        } else {
            buffer_consume(input, frame.size);
            breach = take_frame(wire, &frame);
        }
    }
    if (wire->waiting.first)
        resume_some(&wire->next_turn);
    if (wire->jammed)
        breach = "too much left unread";
    if (breach || wire->stream->status != STREAM_OPEN)
        wire->owner.ended(wire->owner.context, breach);
}

struct wire *wire_new(struct loop *loop, int descriptor, struct wire_owner owner)
{
    struct wire *wire = allocate(sizeof *wire);
    wire->loop = loop;
    wire->owner = owner;
    wire->stream = stream_new(loop, descriptor, NULL);
    timer_init(&wire->next_turn, loop, resume_some);
    stream_own(wire->stream, advance, wire);
    return wire;
}

void wire_free(struct wire *wire)
{
    if (!wire)
        return;
    struct failure failure = {.refusal = is_broker(wire) ? REFUSAL_NONE : REFUSAL_BROKER_DOWN};
    while (wire->channels.first) {
        struct channel *channel = CONTAINER_OF(wire->channels.first, struct channel, link);
        forget_channel(channel);
        http_close(&channel->end, failure);
    }
    timer_cancel(&wire->next_turn);
    stream_close(wire->stream, STREAM_DROP);
    table_free(&wire->by_number);
    free(wire);
}
