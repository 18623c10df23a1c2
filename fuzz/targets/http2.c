/*
 * What an agent sends over HTTP/2 after the preface, to a server session on a socket pair. Every
 * request that comes out is one valid request on HTTP/1.1, its body is as long as it declared, and
 * every exchange that opens is closed.
 */
#include "lib/net/http2.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/one_request.h"
#include "fuzz/support/pieces.h"
#include "lib/http/sequence.h"
#include "tests/unit/net/namespace.h"

struct origin {
    struct http_end end;
    struct http_sequence sequence;
    struct link link;
};

/* Before the fuzzer starts a thread, after which the kernel would refuse. */
__attribute__((constructor)) static void isolate(void)
{
    namespace_enter();
}

static struct http_sequence *sequence_of(struct http_end *end)
{
    return &CONTAINER_OF(end, struct origin, end)->sequence;
}

static void on_head(struct http_end *end, struct http_head *head)
{
    PROPERTY(http_request_is_valid(head) && http_sequence_head(sequence_of(end), head));
    require_one_request(head);
}

static void on_data(struct http_end *end, struct slice data)
{
    PROPERTY(http_sequence_data(sequence_of(end), data.length));
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    PROPERTY(http_trailers_are_valid(trailers) && http_sequence_finish(sequence_of(end)));
    struct http_head reply = {.status = 200, .has_body = true, .length = HTTP_LENGTH_UNKNOWN};
    http_send_head(end, &reply);
    http_send_data(end, SLICE("reply"));
    http_send_finish(end, trailers);
    http_close(end, (struct failure){0});
}

static void on_flow(struct http_end *end)
{
    (void)end;
}

static void on_closed(struct http_end *end, struct failure failure)
{
    PROPERTY(!end->peer && failure.refusal < REFUSAL_COUNT);
}

static void on_open(void *origins, struct http_end *end)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};
    struct origin *origin = allocate(sizeof *origin);
    origin->end.handlers = &handlers;
    list_append(origins, &origin->link);
    http_link(&origin->end, end);
}

static void on_fail(struct http_end *end, struct failure failure)
{
    PROPERTY(failure.refusal);
    if (end->peer)
        http_close(end->peer, failure);
}

/* The target advances the session itself, after each piece. */
static void on_stream(void *owner)
{
    (void)owner;
}

static void serve(struct loop *loop, struct stream *stream, struct slice input)
{
    static const struct timeouts timeouts = {60000, 60000, 60000, 60000};
    struct list origins = {0};
    struct http2_service service = {&origins, on_open, on_fail};
    stream_own(stream, on_stream, NULL);
    struct http2_session *session = http2_session_new(stream, &timeouts, &service);
    buffer_append(&stream->input, SLICE(NGHTTP2_CLIENT_MAGIC));
    struct pieces pieces = pieces_of(input, CUT_AT_RANDOM);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        buffer_append(&stream->input, piece);
        if (http2_session_advance(session) != HTTP2_WAITING)
            break;
        loop_run_tasks(loop);
    }
    http2_session_free(session);
    for (struct link *link = NULL; (link = list_shift(&origins));) {
        struct origin *origin = CONTAINER_OF(link, struct origin, link);
        PROPERTY(!origin->end.peer);
        free(origin);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct loop *loop;
    struct error error;
    if (!loop && !(loop = loop_new(&error)))
        fatal("%s", error.message);

    int pair[2];
    size_t streams = 0;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    serve(loop, stream_new(loop, pair[0], &streams), fuzz_input(data, size));
    close(pair[1]);
    while (streams)
        loop_turn(loop);
    loop_run_tasks(loop);
    return 0;
}
