#include "lib/net/http2.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/net/http2_stream.h"

enum {
    CONNECTION_WINDOW = 16 * 1024 * 1024,
    FRAME_HEAD_SIZE = 9,
    FRAME_SIZE = 16 * 1024,
    /* Floods. nghttp2 has limits of its own, but which ones depends on its version. */
    BLOCK_FRAME_LIMIT = 32,
    BLOCK_SIZE_LIMIT = 2 * HTTP_HEAD_LIMIT, /* up to here, a head that is too large gets a reply */
    ABANDONED_LIMIT = 1000,
    QUEUE_LIMIT = 4096,
};

/* Fields pass through nghttp2's own memory, so that is wiped too. */

/* Makes the whole pages of a new block cost nothing until they are written. */
static void leave_unbacked(char *block, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t lead = (page - (uintptr_t)block % page) % page;
    if (size >= lead + page)
        (void)madvise(block + lead, (size - lead) / page * page, MADV_DONTNEED);
}

static void *memory_allocate(size_t size, void *unused)
{
    (void)unused;
    char *block = allocate_raw(size);
    /* Each session keeps room for a whole frame. Bodies go around it, so little of it is used. */
    if (size >= FRAME_SIZE)
        leave_unbacked(block, size);
    return block;
}

static void memory_free(void *memory, void *unused)
{
    (void)unused;
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *memory_allocate_zeroed(size_t count, size_t size, void *unused)
{
    (void)unused;
    return calloc(count, size);
}

static void *memory_resize(void *memory, size_t size, void *unused)
{
    void *moved = memory_allocate(size, unused);
    if (memory)
        memcpy(moved, memory, size_min(size, malloc_usable_size(memory)));
    memory_free(memory, unused);
    return moved;
}

static struct http2_stream *find_stream(nghttp2_session *nghttp2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static ssize_t on_send(nghttp2_session *nghttp2, const uint8_t *data, size_t length, int flags,
                       void *context)
{
    (void)nghttp2;
    (void)flags;
    struct http2_session *session = context;
    if (stream_is_congested(session->stream))
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_append(stream_output(session->stream), slice_bytes(data, length));
    return (ssize_t)length;
}

static int on_send_data(nghttp2_session *nghttp2, nghttp2_frame *frame, const uint8_t *head,
                        size_t length, nghttp2_data_source *source, void *context)
{
    (void)frame;
    struct http2_session *session = context;
    if (on_send(nghttp2, head, FRAME_HEAD_SIZE, 0, context) < 0)
        return NGHTTP2_ERR_WOULDBLOCK;
    http2_stream_give_data(source->ptr, length, stream_output(session->stream));
    return 0;
}

static int on_begin_frame(nghttp2_session *nghttp2, const nghttp2_frame_hd *frame, void *context)
{
    struct http2_session *session = context;
    session->block_frames = frame->type == NGHTTP2_CONTINUATION ? session->block_frames + 1 : 0;
    bool flooded = session->block_frames > BLOCK_FRAME_LIMIT ||
                   nghttp2_session_get_outbound_queue_size(nghttp2) > QUEUE_LIMIT ||
                   (http2_is_server(session) && session->abandoned > ABANDONED_LIMIT);
    return flooded ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static enum http2_block_kind kind_of_block(const struct http2_session *session,
                                           const nghttp2_frame *frame)
{
    if (http2_is_server(session))
        return frame->headers.cat == NGHTTP2_HCAT_REQUEST ? HTTP2_REQUEST : HTTP2_TRAILERS;
    const struct http2_stream *stream = find_stream(session->nghttp2, frame->hd.stream_id);
    return stream && stream->incoming.awaiting == SEQUENCE_HEAD ? HTTP2_REPLY : HTTP2_TRAILERS;
}

static int on_begin_block(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    http2_block_free(&session->block);
    session->block.grammar.kind = kind_of_block(session, frame);
    if (session->block.grammar.kind != HTTP2_REQUEST)
        return 0;
    /* The exchange begins now, so that a request with a bad field has a record as well. */
    struct http2_stream *stream = http2_stream_new(session, frame->hd.stream_id);
    REQUIRE(nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream) == 0);
    session->service.open(session->service.context, &stream->end);
    return 0;
}

static int on_field(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    (void)flags;
    struct http2_block *block = &((struct http2_session *)context)->block;
    if (!http2_grammar_accept(&block->grammar, slice_bytes(name, name_length),
                              slice_bytes(value, value_length))) {
        (void)nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                        NGHTTP2_PROTOCOL_ERROR);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    http2_block_add(block, slice_bytes(name, name_length), slice_bytes(value, value_length));
    /* RFC 7541 section 7.3: one byte can stand for 4 KiB, all of which would be checked. */
    return block->size > BLOCK_SIZE_LIMIT ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    (void)flags;
    (void)context;
    struct http2_stream *stream = find_stream(nghttp2, id);
    if (stream)
        http2_stream_take_data(stream, slice_bytes(data, length));
    return nghttp2_session_consume_connection(nghttp2, length) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream = find_stream(nghttp2, frame->hd.stream_id);
    bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        http2_stream_take_block(stream, &session->block, is_last);
    else if (stream && frame->hd.type == NGHTTP2_DATA && is_last)
        http2_stream_take_end(stream);
    else if (stream && frame->hd.type == NGHTTP2_RST_STREAM)
        stream->reset_by_peer = true;
    else if (frame->hd.type == NGHTTP2_SETTINGS)
        session->has_settings = true;
    http2_block_free(&session->block);
    return 0;
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        ((struct http2_session *)context)->violated = true;
    return 0;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    (void)context;
    struct http2_stream *stream = find_stream(nghttp2, id);
    (void)nghttp2_session_set_stream_user_data(nghttp2, id, NULL);
    if (stream)
        http2_stream_closed(stream, code);
    return 0;
}

static nghttp2_session_callbacks *callbacks;
static nghttp2_option *options;

static void make_callbacks(void)
{
    REQUIRE(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_block);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_http_messaging(options, 1); /* see http2_grammar.h */
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_peer_max_concurrent_streams(options, 100);
    /* nghttp2 counts each field as longer than we do, and a swap may lengthen one. */
    nghttp2_option_set_max_send_header_block_length(options, 4 * HTTP_HEAD_LIMIT);
}

/* `service` is null for a client. */
static struct http2_session *make_session(const struct http2_side *side, struct stream *stream,
                                          const struct timeouts *timeouts,
                                          const struct http2_service *service)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_callbacks);
    nghttp2_mem memory = {NULL, memory_allocate, memory_free, memory_allocate_zeroed,
                          memory_resize};
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAM_LIMIT},
        /* A client sends before it has read this, and some fail if their window turns negative. */
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
         service ? NGHTTP2_INITIAL_WINDOW_SIZE : HTTP_NARROW_WINDOW},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, /* the last: only a client says this */
    };

    struct http2_session *session = allocate(sizeof *session);
    session->side = side;
    session->stream = stream;
    session->timeouts = *timeouts;
    if (service)
        session->service = *service;
    REQUIRE((service ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
                &session->nghttp2, callbacks, session, options, &memory) == 0);
    REQUIRE(nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, settings,
                                    COUNT_OF(settings) - (service != NULL)) == 0);
    REQUIRE(nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0,
                                                  CONNECTION_WINDOW) == 0);
    stream_set_timeout(stream, timeouts->idle);
    return session;
}

struct http2_session *http2_session_serve(struct stream *stream, const struct timeouts *timeouts,
                                          const struct http2_service *service)
{
    return make_session(&http2_server_side, stream, timeouts, service);
}

struct http2_session *http2_session_connect(struct stream *stream, const struct timeouts *timeouts)
{
    return make_session(&http2_client_side, stream, timeouts, NULL);
}

void http2_session_free(struct http2_session *session)
{
    while (session->streams.first)
        http2_stream_abort(CONTAINER_OF(session->streams.first, struct http2_stream, link));
    nghttp2_session_del(session->nghttp2);
    http2_block_free(&session->block);
    stream_close(session->stream,
                 session->stream->timed_out && !session->is_idle ? STREAM_DROP : STREAM_FINISH);
    free(session);
}

static bool receive(struct http2_session *session)
{
    struct slice input = buffer_slice(&session->stream->input);
    buffer_consume(&session->stream->input, input.length);
    if (input.length == 0 ||
        nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)input.data, input.length) >= 0)
        return true;

    /* The library is of no more use after such an error, so the GOAWAY is our own. */
    struct buffer *output = stream_output(session->stream);
    buffer_put_number(output, 2 * sizeof(uint32_t), 3);
    buffer_put_u8(output, NGHTTP2_GOAWAY);
    buffer_put_number(output, 0, 5);
    buffer_put_u32(output, (uint32_t)nghttp2_session_get_last_proc_stream_id(session->nghttp2));
    buffer_put_u32(output, NGHTTP2_PROTOCOL_ERROR);
    session->violated = true;
    return false;
}

/* Pings keep a busy connection open, and not an idle one. */
void http2_session_set_timeout(struct http2_session *session)
{
    bool is_idle = session->streams.count == 0;
    if (!is_idle)
        stream_set_timeout(session->stream, 2 * http2_timeout_in_force(session));
    else if (!session->is_idle)
        stream_set_timeout(session->stream, session->timeouts.idle);
    session->is_idle = is_idle;
}

enum http2_result http2_session_advance(struct http2_session *session)
{
    struct stream *stream = session->stream;
    bool healthy = receive(session);
    bool timed_out = stream->timed_out;
    if (healthy && timed_out)
        http2_session_retire(session);
    healthy = healthy && nghttp2_session_send(session->nghttp2) == 0;

    if (healthy && !timed_out && stream->status == STREAM_OPEN && !stream->write_failed &&
        (nghttp2_session_want_read(session->nghttp2) ||
         nghttp2_session_want_write(session->nghttp2))) {
        size_t queued = session->block.size;
        bool is_wide = http2_is_server(session);
        LIST_EACH (link, &session->streams) {
            struct http2_stream *each = CONTAINER_OF(link, struct http2_stream, link);
            queued += buffer_length(&each->body) + each->fields_size;
            is_wide |= each->is_wide && !each->end.paused;
            http2_stream_settle(each);
        }
        /* Hundreds of origins with a full read each would make one turn of the loop long. */
        stream->read_limit = is_wide ? 0 : HTTP_NARROW_WINDOW;
        stream_note_queued(stream, queued);
        http2_session_set_timeout(session);
        return HTTP2_WAITING;
    }
    return session->violated && session->streams.count == 0 ? HTTP2_VIOLATED : HTTP2_ENDED;
}

/* RFC 9113 section 6.8. The library sends it once, and never after the final GOAWAY. */
void http2_session_give_notice(struct http2_session *session)
{
    (void)nghttp2_submit_shutdown_notice(session->nghttp2);
}

void http2_session_retire(struct http2_session *session)
{
    if (session->retiring)
        return;
    session->retiring = true;
    (void)nghttp2_submit_goaway(session->nghttp2, NGHTTP2_FLAG_NONE,
                                nghttp2_session_get_last_proc_stream_id(session->nghttp2),
                                NGHTTP2_NO_ERROR, NULL, 0);
    stream_wake(session->stream);
}

bool http2_session_has_settings(const struct http2_session *session)
{
    return session->has_settings;
}

size_t http2_session_stream_limit(const struct http2_session *session)
{
    size_t limit = nghttp2_session_get_remote_settings(session->nghttp2,
                                                       NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return size_min(limit, HTTP2_STREAM_LIMIT);
}

bool http2_session_has_room(const struct http2_session *session)
{
    return !session->retiring && session->streams.count < http2_session_stream_limit(session) &&
           nghttp2_session_check_request_allowed(session->nghttp2);
}

struct http_end *http2_session_open(struct http2_session *session)
{
    return &http2_stream_new(session, 0)->end;
}
