/*
 * HTTP/1.1 towards an origin, one exchange at a time. The connection puts itself into the pool
 * between exchanges, and frees itself when it cannot be used again.
 *
 * It closes an exchange with connect-failed exactly when the origin hung up without sending a byte,
 * or upstream.proxy asked for a login.
 */
#include <stdlib.h>

#include "lib/http/http1_parser.h"
#include "lib/http/http1_writer.h"
#include "lib/http/websocket.h"
#include "lib/net/origin_client.h"

enum state {
    STATE_BUSY,
    STATE_IDLE,
    STATE_DONE,
};

struct progress {
    enum http1_framing framing;
    bool request_done;
    bool logs_in; /* the connection, and not only this request */
    bool heard;   /* any byte of a reply */
    bool interim; /* the head being read is a 1xx */
    bool reply_done;
    bool keep_alive;
    bool rejected; /* the status says that the rest of the request is not wanted */
    bool switched; /* to WebSocket */
    char accept[WEBSOCKET_ACCEPT_SIZE];
};

struct http1_client {
    struct origin_connection connection;
    struct http_end end;
    struct stream *stream;
    struct pool *pool;
    struct timeouts timeouts;
    struct http1_parser parser;
    enum state state;
    struct progress progress;
    bool is_forwarded;
};

static struct http1_client *client_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct http1_client, end);
}

/* RFC 4559 section 6: the origin may take all that follows on the connection to be that user's. */
static bool logs_connection_in(const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind != FIELD_AUTHORIZATION)
            continue;
        struct slice scheme = fields->items[i].value;
        scheme = slice_take(scheme, slice_find(scheme, ' '));
        if (slice_equal_fold(scheme, SLICE("NTLM")) || slice_equal_fold(scheme, SLICE("Negotiate")))
            return true;
    }
    return false;
}

static void on_head(struct http_end *end, struct http_head *head)
{
    struct http1_client *client = client_of(end);
    bool chunked = head->has_body && head->length == HTTP_LENGTH_UNKNOWN;
    client->progress.framing = chunked ? HTTP1_CHUNKED : HTTP1_PLAIN;
    client->progress.logs_in = logs_connection_in(&head->fields);
    client->parser.answers_head = slice_equal(head->method, SLICE("HEAD"));
    client->parser.answers_websocket = head->is_websocket;
    if (head->is_websocket)
        websocket_expect(head, client->progress.accept);
    if (client->is_forwarded)
        http1_write_rest_of_request(stream_output(client->stream), head, client->progress.framing);
    else
        http1_write_head(stream_output(client->stream), head, client->progress.framing,
                         HTTP1_PERSIST);
}

static void on_data(struct http_end *end, struct slice data)
{
    struct http1_client *client = client_of(end);
    struct buffer *output = stream_output(client->stream);
    http1_begin_data(output, client->progress.framing, data.length);
    stream_write(client->stream, data);
    http1_end_data(output, client->progress.framing);
    stream_set_timeout(client->stream, client->timeouts.reply);
    http_set_full(end, stream_is_congested(client->stream));
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    struct http1_client *client = client_of(end);
    http1_write_end(stream_output(client->stream), client->progress.framing, trailers);
    client->progress.request_done = true;
    if (client->progress.reply_done)
        stream_wake(client->stream);
}

static void on_flow(struct http_end *end)
{
    client_of(end)->stream->read_limit = end->is_narrow ? HTTP_NARROW_WINDOW : 0;
    stream_pause(client_of(end)->stream, end->paused);
}

static void on_closed(struct http_end *end, struct failure failure)
{
    (void)failure;
    stream_wake(client_of(end)->stream);
}

static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};

static void finish_reply(struct http1_client *client, struct http_fields *trailers)
{
    client->progress.reply_done = true;
    http_send_finish(&client->end, trailers);
}

static void take_head(struct http1_client *client, struct http1_event *event)
{
    struct progress *progress = &client->progress;
    if (event->head.is_websocket && !websocket_is_accepted(&event->head, progress->accept)) {
        http_close(&client->end, failure_of(REFUSAL_ORIGIN_MALFORMED,
                                            "its 101 does not answer the WebSocket key"));
        return;
    }
    /* The client would take it for ours, and answer with its ticket. */
    if (client->is_forwarded && event->head.status == 407) {
        http_close(&client->end,
                   failure_of(REFUSAL_CONNECT_FAILED,
                              "upstream.proxy answered 407; check upstream.proxy_login"));
        return;
    }
    progress->interim = http_is_interim(&event->head);
    /* The pool serves every holder of the policy. After a 401, nobody is logged in yet. */
    progress->keep_alive = event->keep_alive && !client->is_forwarded &&
                           (!progress->logs_in || event->head.status == 401);
    progress->rejected = event->head.status >= 300;
    progress->switched = event->head.is_websocket;
    http_send_head(&client->end, &event->head);
}

static void read_reply(struct http1_client *client)
{
    struct progress *progress = &client->progress;
    struct buffer *input = &client->stream->input;
    progress->heard |= buffer_length(input) > 0;

    while (client->end.peer && !progress->reply_done) {
        struct http1_event event;
        http1_parse(&client->parser, buffer_slice(input), &event);
        buffer_consume(input, event.consumed);
        switch (event.kind) {
        case HTTP1_MORE:
            return;
        case HTTP1_HEAD:
            take_head(client, &event);
            break;
        case HTTP1_DATA:
            http_send_data(&client->end, event.data);
            break;
        case HTTP1_END:
            if (!progress->interim)
                finish_reply(client, &event.trailers);
            break;
        case HTTP1_ERROR:
            http_close(&client->end, failure_of(event.refusal, event.detail));
            break;
        }
    }
}

/* The origin has gone before its framing said that the reply was over. */
static void read_close(struct http1_client *client)
{
    struct stream *stream = client->stream;
    /* WebSocket has a closing handshake of its own, so a cut shows without our help. */
    if (client->progress.switched ||
        (stream->status == STREAM_ENDED && http1_parser_ends_at_close(&client->parser)))
        finish_reply(client, &(struct http_fields){0});
    else if (client->progress.heard)
        http_close(&client->end, failure_of(REFUSAL_ORIGIN_MALFORMED, "it was cut short"));
    else
        http_close(&client->end, failure_of(REFUSAL_CONNECT_FAILED, "it closed without a reply"));
}

static bool is_clean(const struct stream *stream)
{
    return stream->status == STREAM_OPEN && !stream->write_failed && !stream->timed_out &&
           buffer_length(&stream->input) == 0;
}

static enum state run_busy(struct http1_client *client)
{
    struct stream *stream = client->stream;
    const struct progress *progress = &client->progress;
    if (stream->timed_out)
        http_close(&client->end, failure_of(REFUSAL_TIMEOUT, "the origin stayed silent"));
    read_reply(client);
    if (stream->status != STREAM_OPEN && !progress->reply_done)
        read_close(client);

    /* RFC 9112 section 9.5: an origin may answer early, and still want the rest. */
    bool reusable = progress->reply_done && progress->keep_alive && is_clean(stream);
    if (progress->reply_done && (progress->request_done || progress->rejected || !reusable))
        http_close(&client->end, (struct failure){0});
    if (client->end.peer) {
        stream_set_timeout(stream, client->timeouts.reply);
        http_set_full(&client->end, stream_is_congested(stream));
        return STATE_BUSY;
    }
    if (!reusable || !progress->request_done || stream_is_congested(stream))
        return STATE_DONE;

    stream_pause(stream, false);
    stream_set_timeout(stream, client->timeouts.idle);
    pool_add(client->pool, &client->connection);
    return STATE_IDLE;
}

static void advance(void *owner)
{
    struct http1_client *client = owner;
    if (client->state == STATE_BUSY)
        client->state = run_busy(client);
    else if (!is_clean(client->stream))
        client->state = STATE_DONE;

    if (client->state == STATE_DONE) {
        pool_leave(client->pool, &client->connection);
        stream_close(client->stream, client->progress.switched ? STREAM_FINISH : STREAM_DROP);
        http1_parser_free(&client->parser);
        free(client);
    }
}

static void retire(struct origin_connection *connection)
{
    struct http1_client *client = CONTAINER_OF(connection, struct http1_client, connection);
    client->state = STATE_DONE;
    stream_wake(client->stream);
}

static struct http_end *open_exchange(struct origin_connection *connection, bool careful)
{
    struct http1_client *client = CONTAINER_OF(connection, struct http1_client, connection);
    pool_remove(connection);
    if (careful && !stream_is_quiet(client->stream)) {
        retire(connection);
        return NULL;
    }
    client->state = STATE_BUSY;
    client->progress = (struct progress){0};
    stream_set_timeout(client->stream, client->timeouts.reply);
    return &client->end;
}

struct origin_connection *http1_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts)
{
    static const struct origin_connection_type type = {open_exchange, retire, .multiplexes = false};
    struct http1_client *client = allocate(sizeof *client);
    client->connection.type = &type;
    client->end.handlers = &handlers;
    client->stream = stream;
    client->pool = pool;
    pool_join(pool, &client->connection);
    client->timeouts = *timeouts;
    http1_parser_init(&client->parser, &http1_replies);
    stream_own(stream, advance, client);
    stream_wake(stream);
    return &client->connection;
}

void http1_client_forward(struct origin_connection *connection)
{
    struct http1_client *client = CONTAINER_OF(connection, struct http1_client, connection);
    client->is_forwarded = true;
}
