#include "proxy/http1_server.h"

#include "proxy/exchange.h"
#include "proxy/password.h"
#include "worker/tenant.h"

enum state {
    STATE_HEAD,     /* between exchanges */
    STATE_EXCHANGE, /* linked to an exchange */
    STATE_DISCARD,  /* the reply is over and the request is not */
    STATE_WEBSOCKET,
    STATE_TUNNEL,
    STATE_CLOSED,
};

enum {
    DISCARD_LIMIT = 256 * 1024, /* of a refused body, to keep the connection */
    SHORT_BODY = 8 * 1024,
    USUAL_HEAD = 1024,
    GRACE = 2000, /* milliseconds by which the origin's timeouts come first */
};

static const struct timeouts *timeouts_of(const struct http1_server *server)
{
    return &tenant_policy_context(server->worker, server->route->tenant)->policy->timeouts;
}

/*
 * The origin's side has its own timers. This one is for when the broker stops answering, and for a
 * client that has half-closed, which cannot be told from one that has gone.
 */
static void note_activity(struct http1_server *server)
{
    const struct timeouts *timeouts = timeouts_of(server);
    uint64_t timeout = (uint64_t)timeouts->reply + 2ULL * timeouts->connect + timeouts->ask + GRACE;
    stream_set_timeout(server->stream, server->half_closed ? timeouts->head : timeout);
}

static struct http1_server *server_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct http1_server, end);
}

static enum http1_connection plan_connection(struct http1_server *server, unsigned status)
{
    struct http1_exchange *current = &server->current;
    /* RFC 9110 section 10.1.1: we could not tell a body that never comes from the next request. */
    bool body_unwanted = status >= 300 && current->unread > DISCARD_LIMIT;
    if (!current->request_done && (current->expects_continue || body_unwanted))
        current->keep_alive = false;
    if (current->ends_at_close || worker_is_leaving(server->worker))
        current->keep_alive = false;
    if (!current->keep_alive)
        return HTTP1_CLOSE;
    return current->is_version_1_0 ? HTTP1_PERSIST_1_0 : HTTP1_PERSIST;
}

static void on_head(struct http_end *end, struct http_head *head)
{
    struct http1_server *server = server_of(end);
    struct http1_exchange *current = &server->current;
    struct buffer *output = stream_output(server->stream);
    if (!http_is_interim(head)) {
        bool unknown = head->has_body && head->length == HTTP_LENGTH_UNKNOWN;
        current->reply_begun = true;
        current->switched = head->is_websocket;
        current->ends_at_close = unknown && (current->is_version_1_0 || current->switched);
        current->framing = unknown && !current->ends_at_close ? HTTP1_CHUNKED : HTTP1_PLAIN;
        if (current->switched)
            stream_wake(server->stream);
        /* A short body is likely to follow in this turn, and growing would copy the head. */
        if (head->has_body && head->length < SHORT_BODY)
            buffer_reserve(output, USUAL_HEAD + (size_t)head->length);
        http1_write_head(output, head, current->framing, plan_connection(server, head->status));
    } else if (!current->is_version_1_0) { /* RFC 9110 section 15.2 */
        current->expects_continue &= head->status != 100;
        http1_write_head(output, head, HTTP1_PLAIN, HTTP1_PERSIST);
        note_activity(server);
    }
    http_set_full(end, stream_is_congested(server->stream));
}

static void on_data(struct http_end *end, struct slice data)
{
    struct http1_server *server = server_of(end);
    struct buffer *output = stream_output(server->stream);
    http1_begin_data(output, server->current.framing, data.length);
    stream_write(server->stream, data);
    http1_end_data(output, server->current.framing);
    note_activity(server);
    http_set_full(end, stream_is_congested(server->stream));
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    struct http1_server *server = server_of(end);
    http1_write_end(stream_output(server->stream), server->current.framing, trailers);
    server->current.reply_done = true;
}

static void on_flow(struct http_end *end)
{
    stream_wake(server_of(end)->stream);
}

static void on_closed(struct http_end *end, struct failure failure)
{
    (void)failure;
    stream_wake(server_of(end)->stream);
}

static enum state close_stream(struct http1_server *server, enum stream_closing how)
{
    http_close(&server->end, (struct failure){0});
    stream_close(server->stream, how);
    return STATE_CLOSED;
}

static void parse(struct http1_server *server, struct http1_event *event)
{
    http1_parse(&server->parser, buffer_slice(&server->stream->input), event);
    buffer_consume(&server->stream->input, event->consumed);
}

/* The rest of the input cannot be trusted to be anything, so the connection ends. */
static void fail_request(struct http1_server *server, enum refusal refusal, const char *detail)
{
    server->current.keep_alive = false;
    proxy_exchange_fail(&server->end, failure_of(refusal, detail));
}

static enum state refuse_head(struct http1_server *server, enum refusal refusal, const char *detail)
{
    server->current = (struct http1_exchange){0};
    proxy_exchange_open(server->worker, server->route, &server->end);
    fail_request(server, refusal, detail);
    return STATE_EXCHANGE;
}

static enum state begin_tunnel(struct http1_server *server, const struct http_head *head)
{
    struct destination tunnel;
    /* A client may have sent its first bytes for the tunnel already. */
    server->current.keep_alive = false;
    if (!proxy_exchange_connect(server->worker, server->route, &server->end, head, &tunnel))
        return STATE_EXCHANGE;
    route_fix(server->route, &tunnel);
    if (tunnel.scheme != SCHEME_TCP) /* which answers once it has connected */
        buffer_append(stream_output(server->stream),
                      SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
    return STATE_TUNNEL;
}

/* Only on the port's own TLS, and once the request's ticket has been accepted. */
static struct slice find_client_settings(const struct http1_server *server,
                                         const struct http_head *head)
{
    bool is_wanted = password_is_needed(server->worker, server->route) &&
                     server->stream->outer_tls && slice_is(head->method, "GET") &&
                     slice_is(head->target, CLIENT_SETTINGS_PATH);
    return is_wanted ? tenant_policy_context(server->worker, server->route->tenant)
                           ->policy->client_settings
                     : (struct slice){0};
}

static enum state send_client_settings(struct http1_server *server, struct slice settings)
{
    struct buffer *output = stream_output(server->stream);
    buffer_printf(output,
                  "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n",
                  settings.length);
    buffer_append(output, settings);
    return close_stream(server, STREAM_FINISH);
}

static enum state begin_exchange(struct http1_server *server, struct http1_event *event)
{
    struct http_head *head = &event->head;
    server->current = (struct http1_exchange){
        .is_version_1_0 = event->is_version_1_0,
        .keep_alive = event->keep_alive,
        .expects_continue = head->has_body && http_fields_find(&head->fields, FIELD_EXPECT),
        .unread = head->has_body ? head->length : 0,
    };
    if (password_is_needed(server->worker, server->route) &&
        !password_admit_request(server->worker, server->route, event->proxy_credentials,
                                &server->end, head))
        return STATE_EXCHANGE;
    if (slice_equal(head->method, SLICE("CONNECT")))
        return begin_tunnel(server, head);
    struct slice settings = find_client_settings(server, head);
    if (settings.length)
        return send_client_settings(server, settings);
    note_activity(server);
    proxy_exchange_open(server->worker, server->route, &server->end);
    http_send_head(&server->end, head);
    return STATE_EXCHANGE;
}

static enum state run_head(struct http1_server *server)
{
    struct stream *stream = server->stream;
    if (server->is_dismissed)
        return close_stream(server, STREAM_FINISH);
    /* A client that does not read its replies gets no new ones. */
    bool congested = stream_is_congested(stream);
    stream_pause(stream, congested);
    if (congested)
        return stream->timed_out ? close_stream(server, STREAM_DROP) : STATE_HEAD;

    struct http1_event event;
    parse(server, &event);
    if (event.kind == HTTP1_HEAD)
        return begin_exchange(server, &event);
    if (event.kind == HTTP1_ERROR)
        return refuse_head(server, event.refusal, event.detail);

    if (buffer_length(&stream->input) == 0) {
        bool over = stream->status != STREAM_OPEN || stream->timed_out ||
                    (server->worker->draining && server->has_replied);
        return over ? close_stream(server, STREAM_FINISH) : STATE_HEAD;
    }
    if (stream->status != STREAM_OPEN)
        return refuse_head(server, REFUSAL_MALFORMED, "its head was cut short");
    if (!server->head_begun) {
        /* Set once, so that dripping bytes buys no time. */
        server->head_begun = true;
        stream_set_timeout(stream, timeouts_of(server)->head);
    }
    return stream->timed_out ? refuse_head(server, REFUSAL_TIMEOUT, "its head did not arrive")
                             : STATE_HEAD;
}

/* Passes on what has arrived of the request's body, or drops it once the exchange is over. */
static void read_body(struct http1_server *server)
{
    struct http1_exchange *current = &server->current;
    while (!current->request_done) {
        struct http1_event event;
        parse(server, &event);
        if (event.kind == HTTP1_DATA) {
            current->expects_continue = false;
            if (current->unread != HTTP_LENGTH_UNKNOWN)
                current->unread -= event.data.length;
            if (!server->end.peer)
                current->discarded += event.data.length;
            else
                note_activity(server);
            http_send_data(&server->end, event.data);
        } else if (event.kind == HTTP1_END) {
            current->request_done = true;
            http_send_finish(&server->end, &event.trailers);
        } else {
            if (event.kind == HTTP1_ERROR)
                fail_request(server, event.refusal, event.detail);
            else if (server->stream->status != STREAM_OPEN)
                fail_request(server, REFUSAL_MALFORMED, "its body was cut short");
            return;
        }
    }
}

static enum state run_websocket(struct http1_server *server)
{
    struct stream *stream = server->stream;
    struct slice input = buffer_slice(&stream->input);
    buffer_consume(&stream->input, input.length);
    if (input.length)
        note_activity(server);
    http_send_data(&server->end, input);
    if (stream->timed_out)
        fail_request(server, REFUSAL_TIMEOUT, "nothing moved");
    if (!server->end.peer || stream->status != STREAM_OPEN)
        return close_stream(server, server->current.reply_done ? STREAM_FINISH : STREAM_TRUNCATE);
    http_set_full(&server->end, stream_is_congested(stream));
    stream_pause(stream, server->end.paused);
    return STATE_WEBSOCKET;
}

/*
 * Scripts half-close cleartext and wait for the reply, which looks the same as leaving. They get
 * the benefit of the doubt, unless the operator would be asked on their behalf.
 */
static bool client_has_gone(const struct http1_server *server)
{
    const struct stream *stream = server->stream;
    if (stream->status != STREAM_ENDED)
        return stream->status == STREAM_BROKEN;
    return stream->tls || stream->outer_tls ||
           (!server->current.reply_begun && proxy_exchange_may_await_approval(&server->end));
}

static enum state run_exchange(struct http1_server *server)
{
    struct stream *stream = server->stream;
    const struct http1_exchange *current = &server->current;
    if (current->switched)
        return STATE_WEBSOCKET;
    if (server->end.peer && stream->timed_out)
        fail_request(server, REFUSAL_TIMEOUT, "nothing moved");
    if (server->end.peer)
        read_body(server);

    if (server->end.peer) {
        if (client_has_gone(server))
            return close_stream(server, STREAM_DROP);
        if (stream->status == STREAM_ENDED && !server->half_closed) {
            server->half_closed = true;
            note_activity(server);
        }
        http_set_full(&server->end, stream_is_congested(stream));
        /* Reading goes on after the request, to see the client leave. */
        stream_pause(stream, current->request_done ? buffer_length(&stream->input) > HTTP_HEAD_LIMIT
                                                   : server->end.paused);
        return STATE_EXCHANGE;
    }
    if (!current->reply_done)
        return close_stream(server, current->ends_at_close ? STREAM_RESET : STREAM_TRUNCATE);
    server->has_replied = true;
    server->head_begun = false;
    stream_set_timeout(stream, timeouts_of(server)->idle);
    return STATE_DISCARD;
}

static enum state run_discard(struct http1_server *server)
{
    const struct http1_exchange *current = &server->current;
    if (current->keep_alive)
        read_body(server);
    if (!current->keep_alive || current->discarded > DISCARD_LIMIT || server->stream->timed_out)
        return close_stream(server, STREAM_FINISH);
    stream_pause(server->stream, false);
    return current->request_done ? STATE_HEAD : STATE_DISCARD;
}

void http1_server_start(struct http1_server *server, struct worker *worker, struct stream *stream,
                        struct route *route)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};
    *server = (struct http1_server){
        .end.handlers = &handlers, .worker = worker, .stream = stream, .route = route};
    http1_parser_init(&server->parser, &http1_requests);
    stream_set_timeout(stream, timeouts_of(server)->idle);
}

enum http1_server_result http1_server_advance(struct http1_server *server)
{
    static enum state (*const run[])(struct http1_server *) = {
        [STATE_HEAD] = run_head,
        [STATE_EXCHANGE] = run_exchange,
        [STATE_DISCARD] = run_discard,
        [STATE_WEBSOCKET] = run_websocket,
    };

    enum state state = (enum state)server->state;
    if (server->stream->write_failed)
        state = close_stream(server, STREAM_DROP);
    while (state < COUNT_OF(run)) {
        enum state next = run[state](server);
        if (next == state) {
            server->state = (int)state;
            return HTTP1_SERVER_WAITING;
        }
        state = next;
    }
    http1_parser_free(&server->parser);
    return state == STATE_TUNNEL ? HTTP1_SERVER_TUNNEL : HTTP1_SERVER_CLOSED;
}

void http1_server_dismiss(struct http1_server *server)
{
    server->is_dismissed = true;
    server->current.keep_alive = false;
}

bool http1_server_is_unused(const struct http1_server *server)
{
    return server->state == STATE_HEAD && !server->has_replied;
}
