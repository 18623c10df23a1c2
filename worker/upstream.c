#include "worker/upstream.h"

#include <stdlib.h>

#include "lib/net/origin_client.h"
#include "lib/net/sessions.h"
#include "lib/net/tls.h"
#include "policy/upstream_proxy.h"
#include "worker/connect_queue.h"

enum {
    REPLAY_LIMIT = 64 * 1024, /* of a body that is kept so that it can be sent again */
    ATTEMPT_LIMIT = 3,
    HTTP2_REFUSED_STREAM = 7,
    WAIT_DIVISOR = 100, /* of the connect timeout, for the wait for another request's connection */
};

struct upstream {
    struct loop *loop;
    const struct policy *policy;
    struct connect_client *connector;
    SSL_CTX *tls;
    struct pool pool;
    struct connect_queues queues;
    struct sessions sessions;
};

/* One request, held until it has a connection, and for as long as it may have to be sent again. */
struct fetch {
    struct http_end client;
    struct http_end origin;
    struct upstream *upstream;
    const struct destination *destination;
    struct upstream_report *report;

    struct arena arena;
    struct http_head head;
    struct buffer body;
    struct http_fields trailers;
    bool finished;
    bool is_whole; /* `body` has all of it so far, and no reply has begun */
    bool is_pooled;
    unsigned attempts;

    struct queue_entry entry;
    struct pending_connect *connect;
    struct stream *handshake;
    const SSL *new_tls; /* of the connection, if that was made for this request; until the reply */
    time_t connected_at;
    struct task release;
};

static void release(struct task *task)
{
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, release);
    buffer_free(&fetch->body);
    arena_free(&fetch->arena);
    free(fetch);
}

static void stop_connecting(struct fetch *fetch, bool has_failed)
{
    connect_queue_leave(&fetch->entry, has_failed);
    connect_cancel(fetch->connect);
    stream_close(fetch->handshake, STREAM_DROP);
    fetch->connect = NULL;
    fetch->handshake = NULL;
}

static void end_fetch(struct fetch *fetch, struct failure failure)
{
    stop_connecting(fetch, failure.refusal != 0);
    http_close(&fetch->origin, failure);
    http_close(&fetch->client, failure);
    task_schedule(fetch->upstream->loop, &fetch->release);
}

static bool passes_review(struct fetch *fetch, struct address address, bool is_own)
{
    struct upstream_report *report = fetch->report;
    report->address = address;
    report->is_own_address = is_own;
    struct failure failure = report->review ? report->review(report) : (struct failure){0};
    if (failure.refusal)
        end_fetch(fetch, failure);
    return !failure.refusal;
}

static void give_up_replay(struct fetch *fetch)
{
    fetch->is_whole = false;
    buffer_free(&fetch->body);
}

static void send_request(struct fetch *fetch, struct http_end *connection)
{
    fetch->report->sent = true;
    fetch->attempts++;
    http_link(&fetch->origin, connection);
    http_set_narrow(&fetch->origin, fetch->client.is_narrow);
    http_set_full(&fetch->client, false);
    http_send_head(&fetch->origin, &fetch->head);
    if (!fetch->origin.peer)
        return;
    http_send_data(&fetch->origin, buffer_slice(&fetch->body));
    if (buffer_length(&fetch->body) > REPLAY_LIMIT)
        give_up_replay(fetch);
    if (fetch->finished)
        http_send_finish(&fetch->origin, &fetch->trailers);
    http_set_full(&fetch->origin, fetch->client.paused);
}

static void use_new_stream(struct fetch *fetch, struct stream *stream, bool is_forwarding)
{
    struct upstream *upstream = fetch->upstream;
    struct origin_connection *connection =
        (tls_speaks_http2(stream->tls) ? http2_client_new : http1_client_new)(
            stream, &upstream->pool, &upstream->policy->timeouts);
    connection->destination = *fetch->destination;
    connection->address = fetch->report->address;
    connection->is_own_address = fetch->report->is_own_address;
    if (is_forwarding)
        http1_client_forward(connection);
    if (connection->type->multiplexes) {
        fetch->entry.connection = connection;
    } else if (fetch->entry.queue) {
        connect_queue_note_limit(&upstream->queues, fetch->destination, 1);
        connect_queue_leave(&fetch->entry, false);
    }
    send_request(fetch, connection->type->open(connection, false));
}

static void fail_handshake(struct fetch *fetch, struct failure failure)
{
    sessions_forget(&fetch->upstream->sessions, fetch->destination);
    end_fetch(fetch, failure);
}

static void on_handshake(void *owner)
{
    struct fetch *fetch = owner;
    struct stream *stream = fetch->handshake;
    const char *problem = tls_verify_problem(stream->tls);
    if (problem) {
        fail_handshake(fetch, failure_of(REFUSAL_ORIGIN_UNTRUSTED, problem));
    } else if (stream_tls_is_ready(stream)) {
        fetch->handshake = NULL;
        fetch->new_tls = stream->tls;
        use_new_stream(fetch, stream, false);
    } else if (stream->status != STREAM_OPEN) {
        fail_handshake(fetch, failure_of(REFUSAL_CONNECT_FAILED, stream->problem));
    } else if (stream->timed_out) {
        fail_handshake(fetch, failure_of(REFUSAL_TIMEOUT, "the TLS handshake did not finish"));
    }
}

static void on_connected(void *context, const struct connect_result *result)
{
    struct fetch *fetch = context;
    struct upstream *upstream = fetch->upstream;
    fetch->connect = NULL;
    fetch->report->address = result->address;
    if (result->descriptor < 0) {
        end_fetch(fetch, (struct failure){result->refusal, .detail = result->detail});
        return;
    }

    struct stream *stream = stream_new(upstream->loop, result->descriptor, NULL);
    if (!passes_review(fetch, result->address, result->is_own_address)) {
        stream_close(stream, STREAM_DROP);
        return;
    }
    if (fetch->destination->scheme == SCHEME_HTTP) {
        use_new_stream(fetch, stream, result->is_forwarding);
        return;
    }
    fetch->handshake = stream;
    stream_own(stream, on_handshake, fetch);
    stream_set_timeout(stream, upstream->policy->timeouts.connect);
    SSL *tls = tls_origin_new(upstream->tls, fetch->destination, !fetch->head.is_websocket);
    fetch->connected_at = time(NULL);
    sessions_offer(&upstream->sessions, fetch->destination, tls, fetch->connected_at);
    stream_start_tls(stream, tls);
}

static void start_connecting(struct fetch *fetch)
{
    struct upstream *upstream = fetch->upstream;
    fetch->is_pooled = false;
    fetch->new_tls = NULL;
    struct connect_request request = {.destination = *fetch->destination};
    /* A proxy drops Upgrade (RFC 6455 section 4.1), so a WebSocket goes through CONNECT. */
    if (!fetch->head.is_websocket &&
        upstream_proxy_forwards_request(upstream->policy, fetch->destination, fetch->head.method)) {
        request.method = fetch->head.method;
        request.target = fetch->head.target;
    }
    fetch->connect =
        connect_start(upstream->connector, upstream->policy, request, on_connected, fetch);
}

static void connect_for_queue(struct queue_entry *entry)
{
    start_connecting(CONTAINER_OF(entry, struct fetch, entry));
}

/*
 * An origin may take one request on a connection and refuse the rest. So a request shares a new
 * connection only if it could be sent again, and each further attempt has one of its own.
 */
static bool may_share(const struct fetch *fetch)
{
    const struct http_head *head = &fetch->head;
    return fetch->attempts == 0 && (!head->has_body || head->length <= REPLAY_LIMIT);
}

static void get_new_connection(struct fetch *fetch)
{
    if (fetch->destination->scheme == SCHEME_HTTP || fetch->head.is_websocket)
        start_connecting(fetch);
    else
        connect_queue_join(&fetch->upstream->queues, fetch->destination, &fetch->entry,
                           may_share(fetch));
    http_set_full(&fetch->client, fetch->head.has_body);
}

static struct fetch *from_client(struct http_end *end)
{
    return CONTAINER_OF(end, struct fetch, client);
}

/* The origin may be closing a pooled connection just now (RFC 9112 section 9.3.1). */
static bool may_be_sent_twice(const struct http_head *head)
{
    return http_is_idempotent(head->method) && !head->has_body;
}

/* False if the connection turns out to have no room, or to be unfit. */
static bool use_connection(struct fetch *fetch, struct origin_connection *pooled)
{
    if (!passes_review(fetch, pooled->address, pooled->is_own_address))
        return true;
    struct http_end *connection = pooled->type->open(pooled, !may_be_sent_twice(&fetch->head));
    if (!connection)
        return false;
    stop_connecting(fetch, false);
    fetch->is_pooled = true;
    send_request(fetch, connection);
    return true;
}

static bool share_for_queue(struct queue_entry *entry, struct origin_connection *connection)
{
    struct fetch *fetch = CONTAINER_OF(entry, struct fetch, entry);
    struct upstream_report before = *fetch->report;
    if (use_connection(fetch, connection))
        return true;
    *fetch->report = before; /* it may have the address of a handshake that goes on */
    return false;
}

static void on_settings(struct pool *pool, struct origin_connection *connection,
                        size_t stream_limit)
{
    struct connect_queues *queues = &CONTAINER_OF(pool, struct upstream, pool)->queues;
    connect_queue_note_limit(queues, &connection->destination, stream_limit);
    connect_queue_offer(queues, connection);
}

/* False if the request still needs a connection. */
static bool use_pool(struct fetch *fetch, bool multiplexes)
{
    struct origin_connection *pooled = NULL;
    while ((pooled = pool_find(&fetch->upstream->pool, fetch->destination, multiplexes))) {
        if (use_connection(fetch, pooled))
            return true;
    }
    return false;
}

static void on_request_head(struct http_end *end, struct http_head *head)
{
    struct fetch *fetch = from_client(end);
    fetch->head = http_head_copy(head, &fetch->arena);
    if ((head->is_websocket || !use_pool(fetch, true)) && !use_pool(fetch, false))
        get_new_connection(fetch);
}

static void on_request_data(struct http_end *end, struct slice data)
{
    struct fetch *fetch = from_client(end);
    if (fetch->origin.peer && buffer_length(&fetch->body) + data.length > REPLAY_LIMIT)
        give_up_replay(fetch);
    if (fetch->is_whole)
        buffer_append(&fetch->body, data);
    http_send_data(&fetch->origin, data);
}

static void on_request_finish(struct http_end *end, struct http_fields *trailers)
{
    struct fetch *fetch = from_client(end);
    fetch->finished = true;
    if (trailers->count)
        fetch->trailers = http_fields_copy(trailers, &fetch->arena);
    http_send_finish(&fetch->origin, trailers);
}

static void on_client_flow(struct http_end *end)
{
    http_set_narrow(&from_client(end)->origin, end->is_narrow);
    http_set_full(&from_client(end)->origin, end->paused);
}

static void on_client_closed(struct http_end *end, struct failure failure)
{
    end_fetch(from_client(end), failure);
}

static struct fetch *from_origin(struct http_end *end)
{
    return CONTAINER_OF(end, struct fetch, origin);
}

static void on_reply_head(struct http_end *end, struct http_head *head)
{
    struct fetch *fetch = from_origin(end);
    /* Origins send their tickets ahead of the first reply. */
    if (fetch->new_tls)
        sessions_keep(&fetch->upstream->sessions, fetch->destination, fetch->new_tls,
                      fetch->connected_at);
    fetch->new_tls = NULL;
    give_up_replay(fetch);
    http_send_head(&fetch->client, head);
}

static void on_reply_data(struct http_end *end, struct slice data)
{
    http_send_data(&from_origin(end)->client, data);
}

static void on_reply_finish(struct http_end *end, struct http_fields *trailers)
{
    http_send_finish(&from_origin(end)->client, trailers);
}

static void on_origin_flow(struct http_end *end)
{
    http_set_full(&from_origin(end)->client, end->paused);
}

static void on_origin_closed(struct http_end *end, struct failure failure)
{
    struct fetch *fetch = from_origin(end);
    connect_queue_leave(&fetch->entry, failure.refusal != 0);
    /* RFC 9113 section 8.7: a refused stream was not processed, whatever its method. */
    bool is_safe = failure.reset == HTTP2_REFUSED_STREAM ||
                   (fetch->is_pooled && !failure.reset && may_be_sent_twice(&fetch->head));
    if (failure.refusal == REFUSAL_CONNECT_FAILED && is_safe && fetch->is_whole &&
        fetch->attempts < ATTEMPT_LIMIT)
        get_new_connection(fetch);
    else
        end_fetch(fetch, failure);
}

struct http_end *upstream_open(struct upstream *upstream, const struct destination *destination,
                               struct upstream_report *report)
{
    static const struct http_handlers requests = {
        on_request_head, on_request_data, on_request_finish, on_client_flow, on_client_closed};
    static const struct http_handlers replies = {on_reply_head, on_reply_data, on_reply_finish,
                                                 on_origin_flow, on_origin_closed};
    struct fetch *fetch = allocate(sizeof *fetch);
    fetch->client.handlers = &requests;
    fetch->origin.handlers = &replies;
    fetch->upstream = upstream;
    fetch->destination = destination;
    fetch->report = report;
    fetch->is_whole = true;
    fetch->release.run = release;
    return &fetch->client;
}

struct upstream *upstream_new(struct connect_client *connector, const struct policy *policy,
                              SSL_CTX *tls)
{
    struct upstream *upstream = allocate(sizeof *upstream);
    *upstream = (struct upstream){connector->loop,
                                  policy,
                                  connector,
                                  tls,
                                  .pool = {.limit = POOL_LIMIT, .on_settings = on_settings},
                                  .queues = {.loop = connector->loop,
                                             .wait_limit = policy->timeouts.connect / WAIT_DIVISOR,
                                             .connect = connect_for_queue,
                                             .share = share_for_queue}};
    connect_queues_init(&upstream->queues);
    sessions_init(&upstream->sessions);
    return upstream;
}

void upstream_limit_pool(struct upstream *upstream, size_t connections)
{
    upstream->pool.limit = size_max(1, size_min(connections, POOL_LIMIT));
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    pool_clear(&upstream->pool);
    connect_queues_free(&upstream->queues);
    sessions_free(&upstream->sessions);
    free(upstream);
}
