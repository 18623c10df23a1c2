#include "fuzz/support/party.h"

#include "fuzz/support/one_request.h"
#include "lib/http/sequence.h"

struct party {
    struct http_end end;
    struct parties *parties;
    struct link link;
    struct http_sequence incoming;
    struct http_sequence outgoing;
    size_t taken_while_full;
    bool may_upgrade;
    bool quits;
};

static struct party *party_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct party, end);
}

static void send_head(struct party *party, uint8_t choice)
{
    static const struct http_head requests[] = {
        {.method = SLICE_INIT("GET"), .length = HTTP_LENGTH_UNKNOWN},
        {.method = SLICE_INIT("HEAD"), .length = HTTP_LENGTH_UNKNOWN},
        {.method = SLICE_INIT("PUT"), .has_body = true, .length = 4, .wants_trailers = true},
        {.method = SLICE_INIT("POST"), .has_body = true, .length = HTTP_LENGTH_UNKNOWN},
    };
    static const struct http_head replies[] = {
        {.status = 200, .has_body = true, .length = HTTP_LENGTH_UNKNOWN},
        {.status = 404, .has_body = true, .length = 4},
        {.status = 204, .length = HTTP_LENGTH_UNKNOWN},
        {.status = 100, .length = HTTP_LENGTH_UNKNOWN},
        {.status = 101, .has_body = true, .length = HTTP_LENGTH_UNKNOWN, .is_websocket = true},
    };
    bool is_origin = party->parties->are_origins;
    if (is_origin && party->incoming.awaiting == SEQUENCE_HEAD)
        return;
    struct http_field field = http_field_make(SLICE("Note"), SLICE("head"));
    struct http_head head =
        is_origin ? replies[choice % COUNT_OF(replies)] : requests[choice % COUNT_OF(requests)];
    head.fields = (struct http_fields){&field, 1};
    if (!is_origin) {
        head.authority = SLICE("a.example");
        head.target = SLICE("/");
    }
    if ((head.is_websocket && !party->may_upgrade) || !http_sequence_head(&party->outgoing, &head))
        return;
    if (head.is_websocket)
        party->incoming = party->outgoing;
    http_send_head(&party->end, &head);
}

/* The last few choices are the sizes that fill windows. */
static void send_data(struct party *party, uint8_t choice)
{
    static char zeros[HTTP_BURST_LIMIT];
    size_t bulk = choice > UINT8_MAX - 4 ? sizeof zeros >> (UINT8_MAX - choice) : 0;
    size_t size = bulk ? bulk : choice;
    if (party->end.paused || bulk > party->parties->allowance ||
        !http_sequence_data(&party->outgoing, size))
        return;
    party->parties->allowance -= bulk;
    http_send_data(&party->end, slice_bytes(zeros, size));
}

static void send_finish(struct party *party, struct http_fields *trailers)
{
    if (http_sequence_finish(&party->outgoing))
        http_send_finish(&party->end, trailers);
}

static void on_flow(struct http_end *end)
{
    if (party_of(end)->quits)
        http_close(end, (struct failure){0});
}

/* Written as HTTP/1.1, a reply's head is read whole, and frames its body in the same way. */
static void require_one_reply(const struct http_head *head)
{
    bool is_chunked = head->has_body && head->length == HTTP_LENGTH_UNKNOWN && !head->is_websocket;
    struct buffer written = {0};
    http1_write_head(&written, head, is_chunked ? HTTP1_CHUNKED : HTTP1_PLAIN, HTTP1_PERSIST);
    struct http1_parser parser;
    struct http1_event event;
    http1_parser_init(&parser, &http1_replies);
    parser.answers_head = !head->has_body;
    parser.answers_websocket = head->is_websocket;
    http1_parse(&parser, buffer_slice(&written), &event);
    /* Writing adds a little, which can take a head past a limit. */
    if (buffer_length(&written) <= HTTP_HEAD_LIMIT && head->fields.count < HTTP_FIELD_LIMIT - 2) {
        PROPERTY(event.kind == HTTP1_HEAD && event.consumed == buffer_length(&written));
        PROPERTY(event.head.status == head->status && event.head.has_body == head->has_body);
        PROPERTY(event.head.length == head->length);
    }
    http1_parser_free(&parser);
    buffer_free(&written);
}

static void on_head(struct http_end *end, struct http_head *head)
{
    struct party *party = party_of(end);
    PROPERTY(http_sequence_head(&party->incoming, head));
    if (party->parties->are_origins) {
        PROPERTY(http_request_is_valid(head));
        require_one_request(head);
        party->may_upgrade = head->is_websocket;
    } else {
        PROPERTY(http_reply_is_valid(head));
        require_one_reply(head);
    }
    on_flow(end);
}

static void on_data(struct http_end *end, struct slice data)
{
    struct party *party = party_of(end);
    PROPERTY(http_sequence_data(&party->incoming, data.length));
    party->taken_while_full = end->peer->paused ? party->taken_while_full + data.length : 0;
    PROPERTY(party->taken_while_full <= party->parties->window);
    on_flow(end);
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    struct party *party = party_of(end);
    PROPERTY(http_trailers_are_valid(trailers) && http_sequence_finish(&party->incoming));
    if (party->parties->are_origins && !party->parties->are_patient) {
        send_head(party, 0);
        send_data(party, 4);
        send_finish(party, trailers);
        party->quits = true;
    }
    on_flow(end);
}

static void on_closed(struct http_end *end, struct failure failure)
{
    struct party *party = party_of(end);
    PROPERTY(!end->peer && failure.refusal < REFUSAL_COUNT);
    if (party->parties->trusts_a_close && !failure.refusal)
        PROPERTY(party->incoming.awaiting == SEQUENCE_DONE);
}

struct http_end *parties_add(struct parties *parties)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};
    struct party *party = allocate(sizeof *party);
    party->end.handlers = &handlers;
    party->parties = parties;
    list_append(&parties->list, &party->link);
    return &party->end;
}

void parties_obey(struct parties *parties, struct order order)
{
    parties->are_patient ^= order.letter == ORDER_TIMEOUT;
    if (!parties->list.last)
        return;
    struct party *party = CONTAINER_OF(parties->list.last, struct party, link);
    struct http_field trailer = http_field_make(SLICE("Note"), SLICE("trailer"));
    switch (order.letter) {
    case ORDER_ROTATE:
        list_append(&parties->list, list_shift(&parties->list));
        break;
    case ORDER_HEAD:
        send_head(party, order.argument);
        break;
    case ORDER_DATA:
        send_data(party, order.argument);
        break;
    case ORDER_FINISH:
        send_finish(party, &(struct http_fields){&trailer, order.argument % 2});
        break;
    case ORDER_CLOSE:
        http_close(&party->end, (struct failure){.refusal = order.argument % REFUSAL_COUNT,
                                                 .reset = order.argument / REFUSAL_COUNT});
        break;
    case ORDER_QUIT:
        party->quits = true;
        break;
    case ORDER_FULL:
        party->taken_while_full = 0;
        http_set_full(&party->end, party->end.peer && !party->end.peer->paused);
        break;
    default:
        break;
    }
}

void parties_free(struct parties *parties)
{
    for (struct link *link = NULL; (link = list_shift(&parties->list));) {
        struct party *party = CONTAINER_OF(link, struct party, link);
        PROPERTY(!party->end.peer);
        free(party);
    }
}
