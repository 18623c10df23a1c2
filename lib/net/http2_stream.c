#include "lib/net/http2_stream.h"

#include <stdlib.h>

enum {
    CONGESTION = 160 * 1024,
    /* Milliseconds. */
    GRACE = 2000, /* for the origin's timeouts to come first, and for a client to stop */
    ABANDONED_PERIOD = 30 * 1000,
};

uint64_t http2_timeout_in_force(const struct http2_session *session)
{
    const struct timeouts *timeouts = &session->timeouts;
    return timeouts->reply +
           (http2_is_server(session) ? 2ULL * timeouts->connect + timeouts->ask + GRACE : 0);
}

static void note_activity(struct http2_stream *stream)
{
    timer_set(&stream->timer, http2_timeout_in_force(stream->session));
}

/* nghttp2 sends only when the session is next advanced. */
static nghttp2_session *for_sending(struct http2_stream *stream)
{
    stream_wake(stream->session->stream);
    return stream->session->nghttp2;
}

static void reset(struct http2_stream *stream, uint32_t code)
{
    (void)nghttp2_submit_rst_stream(for_sending(stream), NGHTTP2_FLAG_NONE, stream->id, code);
}

static void release(struct task *task)
{
    struct http2_stream *stream = CONTAINER_OF(task, struct http2_stream, release);
    buffer_free(&stream->body);
    arena_free(&stream->arena);
    free(stream);
}

static void forget(struct http2_stream *stream, struct failure failure)
{
    list_remove(&stream->link);
    timer_cancel(&stream->timer);
    task_schedule(stream->session->stream->loop, &stream->release);
    stream_wake(stream->session->stream);
    http_close(&stream->end, failure);
}

/* From the neighbouring stage. */

static struct http2_stream *stream_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct http2_stream, end);
}

static ssize_t provide(nghttp2_session *nghttp2, int32_t id, uint8_t *unused, size_t room,
                       uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)unused;
    (void)context;
    struct http2_stream *stream = source->ptr;
    size_t waiting = buffer_length(&stream->body);
    if (waiting == 0 && !stream->finished) {
        if (stream->cut)
            reset(stream, stream->cut_code);
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting <= room && stream->finished) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (stream->trailers.count) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            if (nghttp2_submit_trailer(nghttp2, id, stream->trailers.items, stream->trailers.count))
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
    }
    return (ssize_t)size_min(waiting, room);
}

/* The bytes of a body that may wait before its source is paused. */
static size_t count_room(const struct http2_stream *stream)
{
    if (stream_is_short_of_memory(stream->session->stream))
        return 0;
    return stream->end.peer && stream->end.peer->is_narrow ? HTTP_NARROW_WINDOW : CONGESTION;
}

void http2_stream_give_data(struct http2_stream *stream, size_t length, struct buffer *output)
{
    buffer_append(output, slice_take(buffer_slice(&stream->body), length));
    buffer_consume(&stream->body, length);
    if (buffer_length(&stream->body) == 0)
        buffer_free(&stream->body);
    if (buffer_length(&stream->body) <= count_room(stream) / 2)
        http_set_full(&stream->end, false);
    note_activity(stream);
}

/* Gives nghttp2's result. */
static int32_t submit_head(struct http2_stream *stream, const struct http_head *head,
                           struct http2_list list)
{
    nghttp2_session *nghttp2 = for_sending(stream);
    nghttp2_data_provider provider = {.source.ptr = stream, .read_callback = provide};
    const nghttp2_data_provider *body = head->has_body ? &provider : NULL;
    if (http_is_interim(head))
        return nghttp2_submit_headers(nghttp2, 0, stream->id, NULL, list.items, list.count, NULL);
    stream->head_sent = true;
    if (head->status)
        return nghttp2_submit_response(nghttp2, stream->id, list.items, list.count, body);
    stream->answers_head = slice_is(head->method, "HEAD");
    stream->id = nghttp2_submit_request(nghttp2, NULL, list.items, list.count, body, stream);
    return stream->id;
}

static void on_head(struct http_end *end, struct http_head *head)
{
    struct http2_stream *stream = stream_of(end);
    struct arena arena = {0};
    stream->fields_size += http_fields_size(&head->fields);
    int32_t result = submit_head(stream, head, http2_list_head(head, &arena));
    arena_free(&arena);
    note_activity(stream);
    if (result >= 0)
        return;
    if (http2_is_server(stream->session))
        reset(stream, NGHTTP2_INTERNAL_ERROR);
    else
        http2_stream_closed(stream, NGHTTP2_REFUSED_STREAM);
}

static void resume(struct http2_stream *stream)
{
    /* This fails, and need not succeed, unless the stream is waiting for its body. */
    (void)nghttp2_session_resume_data(for_sending(stream), stream->id);
}

static void on_data(struct http_end *end, struct slice data)
{
    struct http2_stream *stream = stream_of(end);
    buffer_append(&stream->body, data);
    resume(stream);
    if (buffer_length(&stream->body) > count_room(stream))
        http_set_full(end, true);
}

/* RFC 9113 section 8.1: an origin may answer early, and still want the rest. */
void http2_stream_settle(struct http2_stream *stream)
{
    if (http2_is_server(stream->session) || stream->incoming.awaiting != SEQUENCE_DONE ||
        !stream->end.peer || !(stream->finished || stream->rejected))
        return;
    if (!stream->finished)
        reset(stream, NGHTTP2_CANCEL);
    http_close(&stream->end, (struct failure){0});
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    struct http2_stream *stream = stream_of(end);
    if (trailers->count) {
        stream->fields_size += http_fields_size(trailers);
        struct http_fields kept = http_fields_copy(trailers, &stream->arena);
        stream->trailers = http2_list_trailers(&kept, &stream->arena);
    }
    stream->finished = true;
    resume(stream);
}

static void on_flow(struct http_end *end)
{
    struct http2_stream *stream = stream_of(end);
    if (end->paused || stream->unconsumed == 0)
        return;
    if (end->peer && !end->is_narrow && !stream->is_wide) {
        stream->is_wide = true;
        (void)nghttp2_session_set_local_window_size(for_sending(stream), NGHTTP2_FLAG_NONE,
                                                    stream->id, HTTP_WIDE_WINDOW);
    }
    (void)nghttp2_session_consume_stream(for_sending(stream), stream->id, stream->unconsumed);
    stream->unconsumed = 0;
}

/* From nghttp2. */

static void take_finish(struct http2_stream *stream, struct http_fields *trailers)
{
    if (!http_sequence_finish(&stream->incoming)) {
        stream->session->side->fail(
            stream, failure_of(REFUSAL_MALFORMED, "its body is shorter than it declared"));
        return;
    }
    http_send_finish(&stream->end, trailers);
    http2_stream_settle(stream);
}

void http2_stream_take_block(struct http2_stream *stream, struct http2_block *block, bool is_last)
{
    note_activity(stream);
    if (stream->incoming.awaiting != SEQUENCE_HEAD) {
        if (is_last && http2_block_read_trailers(block))
            take_finish(stream, &block->head.fields);
        else
            stream->session->side->fail(
                stream, failure_of(REFUSAL_MALFORMED, "a trailer field is not allowed"));
        return;
    }
    struct failure failure = stream->session->side->read_head(stream, block, is_last);
    if (failure.refusal) {
        stream->session->side->fail(stream, failure);
        return;
    }
    REQUIRE(http_sequence_head(&stream->incoming, &block->head));
    http_send_head(&stream->end, &block->head);
    if (is_last)
        http2_stream_take_end(stream);
}

void http2_stream_take_data(struct http2_stream *stream, struct slice data)
{
    stream->unconsumed += data.length;
    if (!stream->end.peer) {
        if (stream->finished && buffer_length(&stream->body) == 0 && !stream->is_discarding) {
            stream->is_discarding = true;
            timer_set(&stream->timer, GRACE);
        }
    } else if (http_sequence_data(&stream->incoming, data.length)) {
        note_activity(stream);
        http_send_data(&stream->end, data);
    } else {
        stream->session->side->fail(
            stream, failure_of(REFUSAL_MALFORMED, "its body is longer than it declared"));
    }
    on_flow(&stream->end);
}

void http2_stream_take_end(struct http2_stream *stream)
{
    take_finish(stream, &(struct http_fields){0});
}

static void on_timeout(struct timer *timer)
{
    struct http2_stream *stream = CONTAINER_OF(timer, struct http2_stream, timer);
    if (stream->end.peer) {
        timer_set(timer, GRACE);
        stream->session->side->fail(stream, failure_of(REFUSAL_TIMEOUT, "nothing moved"));
    } else {
        bool all_sent = stream->finished && buffer_length(&stream->body) == 0;
        reset(stream, all_sent ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
    }
}

/* A client may cancel every call that it makes, so only doing that fast counts as a flood. */
static void count_ending(struct http2_session *session, bool is_abandoned)
{
    if (is_abandoned && clock_now() > session->forgive_at) {
        session->abandoned = 0;
        session->forgive_at = clock_now() + ABANDONED_PERIOD;
    }
    if (is_abandoned)
        session->abandoned++;
    else if (session->abandoned)
        session->abandoned--;
}

void http2_stream_closed(struct http2_stream *stream, uint32_t code)
{
    /* While its exchange is open, we reset a stream only because its frames or fields are bad. */
    bool is_ours =
        !stream->reset_by_peer && code != NGHTTP2_NO_ERROR && code != NGHTTP2_REFUSED_STREAM;
    struct failure failure = stream->session->side->describe_end(stream, is_ours);
    failure.reset = is_ours ? 0 : code;
    count_ending(stream->session, code != NGHTTP2_NO_ERROR || stream->reset_by_peer);
    forget(stream, failure);
}

void http2_stream_abort(struct http2_stream *stream)
{
    forget(stream, stream->session->side->describe_end(stream, stream->session->violated));
}

struct http2_stream *http2_stream_new(struct http2_session *session, int32_t id)
{
    struct http2_stream *stream = allocate(sizeof *stream);
    stream->end.handlers = &session->side->handlers;
    stream->session = session;
    stream->id = id;
    stream->release.run = release;
    timer_init(&stream->timer, session->stream->loop, on_timeout);
    timer_set(&stream->timer, session->timeouts.head);
    list_append(&session->streams, &stream->link);
    http2_session_set_timeout(session);
    return stream;
}

/* A server's side. */

static void close_as_server(struct http_end *end, struct failure failure)
{
    struct http2_stream *stream = stream_of(end);
    if (stream->finished) {
        /* What is left of the request is thrown away, for a while. */
        on_flow(end);
        return;
    }
    stream->cut = true;
    stream->cut_code = failure.reset ? failure.reset : NGHTTP2_INTERNAL_ERROR;
    if (stream->head_sent)
        resume(stream);
    else
        reset(stream, stream->cut_code);
}

static struct failure read_request(struct http2_stream *stream, struct http2_block *block,
                                   bool is_last)
{
    (void)stream;
    return http2_block_read_request(block, is_last);
}

static void fail_request(struct http2_stream *stream, struct failure failure)
{
    stream->session->service.fail(&stream->end, failure);
}

static struct failure describe_end_of_request(const struct http2_stream *stream, bool is_violation)
{
    if (is_violation || stream->incoming.awaiting == SEQUENCE_HEAD)
        return failure_of(REFUSAL_MALFORMED, "it breaks the rules of HTTP/2");
    return (struct failure){0};
}

const struct http2_side http2_server_side = {
    .handlers = {on_head, on_data, on_finish, on_flow, close_as_server},
    .read_head = read_request,
    .fail = fail_request,
    .describe_end = describe_end_of_request,
};

/* A client's side. */

static void close_as_client(struct http_end *end, struct failure failure)
{
    struct http2_stream *stream = stream_of(end);
    if (stream->id == 0)
        forget(stream, failure);
    else if (!stream->finished || stream->incoming.awaiting != SEQUENCE_DONE)
        reset(stream, failure.reset ? failure.reset : NGHTTP2_CANCEL);
}

static struct failure read_reply(struct http2_stream *stream, struct http2_block *block,
                                 bool is_last)
{
    if (!http2_block_read_reply(block, is_last, stream->answers_head))
        return failure_of(REFUSAL_MALFORMED, "its head is not valid, or is too large");
    stream->rejected = block->head.status >= 300;
    return (struct failure){0};
}

static void fail_reply(struct http2_stream *stream, struct failure failure)
{
    reset(stream, failure.refusal == REFUSAL_TIMEOUT ? NGHTTP2_CANCEL : NGHTTP2_PROTOCOL_ERROR);
    failure.refusal =
        failure.refusal == REFUSAL_TIMEOUT ? REFUSAL_TIMEOUT : REFUSAL_ORIGIN_MALFORMED;
    http_close(&stream->end, failure);
}

static struct failure describe_end_of_reply(const struct http2_stream *stream, bool is_violation)
{
    if (stream->incoming.awaiting == SEQUENCE_DONE)
        return (struct failure){0};
    if (is_violation)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "it breaks the rules of HTTP/2");
    if (stream->incoming.awaiting == SEQUENCE_HEAD)
        return failure_of(REFUSAL_CONNECT_FAILED, "it closed without a reply");
    return failure_of(REFUSAL_ORIGIN_MALFORMED, "it was cut short");
}

const struct http2_side http2_client_side = {
    .handlers = {on_head, on_data, on_finish, on_flow, close_as_client},
    .read_head = read_reply,
    .fail = fail_reply,
    .describe_end = describe_end_of_reply,
};
