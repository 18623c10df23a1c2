#include "fuzz/support/origins.h"

#include <sys/socket.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/stand_in.h"
#include "lib/net/origin_client.h"
#include "worker/upstream.h"

enum {
    ECHO_BUDGET = 1024 * 1024, /* for all of one input's replies */
};

static struct origins *current;

STAND_IN(upstream_open, open_origin);
struct http_end *open_origin(struct upstream *upstream, const struct destination *destination,
                             struct upstream_report *report)
{
    static const struct timeouts timeouts = {60000, 60000, 60000, 60000, 0};
    (void)upstream;
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    struct origin *origin = allocate(sizeof *origin);
    origin->destination = *destination;
    origin->stream = stream_new(current->loop, pair[0], &current->open_sockets);
    stream_own(origin->stream, NULL, NULL);
    http1_parser_init(&origin->parser, &http1_requests);
    list_append(&current->all, &origin->link);

    report->sent = true;
    REQUIRE(address_parse(SLICE("192.0.2.1"), &report->address));
    struct origin_connection *connection = http1_client_new(
        stream_new(current->loop, pair[1], &current->open_sockets), &current->pool, &timeouts);
    connection->destination = *destination;
    return connection->type->open(connection, false);
}

struct slice script_next(struct slice *script)
{
    struct slice part = slice_take(*script, slice_search(*script, SCRIPT_SEPARATOR));
    *script = slice_drop(*script, part.length + SCRIPT_SEPARATOR.length);
    return part;
}

static void read_request(struct origin *origin)
{
    buffer_append(&origin->received, buffer_slice(&origin->stream->input));
    buffer_free(&origin->stream->input);
    struct slice received = buffer_slice(&origin->received);
    while (!origin->has_request) {
        struct http1_event event;
        http1_parse(&origin->parser, slice_drop(received, origin->parsed), &event);
        origin->parsed += event.consumed;
        if (event.kind == HTTP1_MORE)
            return;
        if (event.kind == HTTP1_ERROR) {
            /* The fields that keyhole adds may take a head over the limit. */
            PROPERTY(event.refusal == REFUSAL_HEAD_TOO_LARGE);
            origin->parsed = received.length;
            origin->has_head = true;
            return;
        }
        if (event.kind == HTTP1_HEAD) {
            origin->has_head = true;
            origin->is_switching = event.head.is_websocket;
            if (origin->is_switching)
                websocket_expect(&event.head, origin->accept);
        }
        origin->has_request = event.kind == HTTP1_END;
    }
    /* More would be a second request, which nobody has judged. */
    PROPERTY(origin->parsed == received.length || (origin->is_switching && origin->is_replying));
}

static void write_reply(struct origin *origin, struct slice text)
{
    struct slice request = buffer_slice(&origin->received);
    unsigned keys = canaries_find(current->canaries, request);
    while (text.length) {
        struct slice mark = slice_take(text, 2);
        if (slice_is(mark, "$R") && current->bytes_echoed < ECHO_BUDGET) {
            current->bytes_echoed += request.length;
            buffer_append(&origin->reply, request);
        } else if (slice_is(mark, "$K")) {
            for (size_t i = 0; i < CANARY_COUNT; i++) {
                if (keys >> i & 1)
                    buffer_append(&origin->reply, current->canaries->keys[i]);
            }
        } else if (slice_is(mark, "$A")) {
            buffer_append(&origin->reply, slice_of(origin->accept));
        } else {
            mark.length = 1;
            buffer_append(&origin->reply, mark);
        }
        text = slice_drop(text, mark.length);
    }
}

static bool step(struct origin *origin)
{
    struct stream *stream = origin->stream;
    bool has_news = buffer_length(&stream->input) > 0;
    read_request(origin);
    if (!origin->is_replying && (current->answer_early ? origin->has_head : origin->has_request)) {
        origin->is_replying = true;
        write_reply(origin, current->script.length ? script_next(&current->script)
                                                   : SLICE("HTTP/1.1 200 OK\r\n\r\n$R"));
        origin->unsent = pieces_of(buffer_slice(&origin->reply), CUT_NOWHERE);
    }

    struct slice piece;
    origin->unsent.cutting = current->pieces_sent < PIECE_BUDGET ? current->cutting : CUT_NOWHERE;
    if (pieces_next(&origin->unsent, &piece)) {
        current->pieces_sent++;
        buffer_append(stream_output(stream), piece);
        return true;
    }
    if (stream->status == STREAM_OPEN && (!origin->is_replying || current->stay_open))
        return has_news;
    stream_close(stream, STREAM_FINISH);
    origin->stream = NULL;
    return true;
}

bool origins_step(void)
{
    bool is_busy = false;
    LIST_EACH (link, &current->all) {
        struct origin *origin = CONTAINER_OF(link, struct origin, link);
        if (origin->stream)
            is_busy |= step(origin);
    }
    return is_busy;
}

void origins_begin(struct origins *origins)
{
    origins->pool.limit = POOL_LIMIT;
    current = origins;
}

void origins_end(void)
{
    pool_clear(&current->pool);
    for (struct link *link = NULL; (link = list_shift(&current->all));) {
        struct origin *origin = CONTAINER_OF(link, struct origin, link);
        http1_parser_free(&origin->parser);
        buffer_free(&origin->received);
        buffer_free(&origin->reply);
        free(origin);
    }
    current = NULL;
}
