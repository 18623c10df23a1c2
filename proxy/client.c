#include "proxy/client.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/net/http2.h"
#include "lib/net/socket.h"
#include "lib/net/tls.h"
#include "policy/upstream_proxy.h"
#include "proxy/client_hello.h"
#include "proxy/exchange.h"
#include "proxy/http1_server.h"
#include "proxy/password.h"
#include "proxy/postgres_login.h"
#include "proxy/proxy.h"
#include "proxy/socks.h"
#include "proxy/tunnel.h"
#include "worker/tenant.h"

enum state {
    STATE_IDENTIFY,
    STATE_SOCKS_GREETING,
    STATE_SOCKS_PASSWORD,
    STATE_SOCKS_REQUEST,
    STATE_POSTGRES,
    STATE_HELLO,
    STATE_LEAF,
    STATE_HANDSHAKE,
    STATE_HTTP1,
    STATE_HTTP2,
    STATE_CLOSED, /* or handed to a tunnel */
};

enum {
    TLS_HANDSHAKE_RECORD = 22,
    DRAIN_TIMEOUT = 1000, /* milliseconds for a new client to begin, once the proxy is stopping */
};

struct client {
    struct link link;
    struct proxy_worker *owner;
    struct stream *stream;
    enum state state;
    bool has_lapsed; /* its ticket, before it came to HTTP */
    bool has_asked_password;
    struct route route;
    struct leaf_wait leaf;
    struct http1_server http1;
    struct http2_session *http2;
};

static struct worker *worker_of(const struct client *client)
{
    return &client->owner->worker;
}

static const struct policy *policy_of(const struct client *client)
{
    return tenant_policy_context(worker_of(client), client->route.tenant)->policy;
}

static void start_clock(struct client *client)
{
    stream_set_timeout(client->stream, policy_of(client)->timeouts.head);
}

static enum state hang_up(struct client *client, enum refusal refusal)
{
    if (refusal)
        proxy_record_refusal(worker_of(client), &client->route, refusal);
    stream_close(client->stream, STREAM_TRUNCATE);
    return STATE_CLOSED;
}

/* For a state that needs more from the client. */
static enum state keep_waiting(struct client *client)
{
    if (client->stream->status != STREAM_OPEN)
        return hang_up(client, REFUSAL_MALFORMED);
    return client->stream->timed_out ? hang_up(client, REFUSAL_TIMEOUT) : client->state;
}

static enum state begin_http1(struct client *client)
{
    http1_server_start(&client->http1, worker_of(client), client->stream, &client->route);
    return STATE_HTTP1;
}

static void open_http2_exchange(void *context, struct http_end *end)
{
    struct client *client = context;
    /* Not before its first request, or a client that keeps coming here would never make one. */
    if (worker_is_leaving(worker_of(client)))
        http2_session_give_notice(client->http2);
    proxy_exchange_open(worker_of(client), &client->route, end);
}

static enum state begin_http2(struct client *client)
{
    struct http2_service service = {client, open_http2_exchange, proxy_exchange_fail};
    client->http2 = http2_session_serve(client->stream, &policy_of(client)->timeouts, &service);
    return STATE_HTTP2;
}

static enum state begin_tunnel(struct client *client, enum scheme scheme,
                               enum tunnel_entrance entrance, enum refusal refusal)
{
    client->route.destination.scheme = scheme;
    tunnel_start(worker_of(client), client->stream, &client->route, entrance, refusal);
    return STATE_CLOSED;
}

static enum state run_identify(struct client *client)
{
    struct stream *stream = client->stream;
    struct slice input = buffer_slice(&stream->input);
    if (input.length == 0) {
        bool over = stream->status != STREAM_OPEN || stream->timed_out;
        return over ? hang_up(client, REFUSAL_NONE) : STATE_IDENTIFY;
    }
    if (input.data[0] == TLS_HANDSHAKE_RECORD)
        return STATE_HELLO;
    if (input.data[0] == SOCKS_VERSION && client->route.kind == ROUTE_PROXY)
        return STATE_SOCKS_GREETING;
    if (input.data[0] == 0 && client->route.kind == ROUTE_PROXY &&
        client->owner->launcher.readable.started)
        return STATE_POSTGRES;
    client->route.destination.scheme = SCHEME_HTTP;
    return begin_http1(client);
}

static enum state run_socks_greeting(struct client *client)
{
    struct stream *stream = client->stream;
    bool needs_password = password_is_needed(worker_of(client), &client->route);
    enum socks_result result =
        socks_read_greeting(&stream->input, stream_output(stream), needs_password);
    if (result == SOCKS_INCOMPLETE)
        return keep_waiting(client);
    if (result == SOCKS_REFUSED)
        return hang_up(client, needs_password ? REFUSAL_TICKET_REQUIRED : REFUSAL_MALFORMED);
    return needs_password ? STATE_SOCKS_PASSWORD : STATE_SOCKS_REQUEST;
}

static enum state run_socks_password(struct client *client)
{
    struct stream *stream = client->stream;
    struct slice password;
    enum socks_result result =
        socks_read_password(&stream->input, stream_output(stream), &password);
    if (result == SOCKS_INCOMPLETE)
        return keep_waiting(client);
    if (result == SOCKS_REFUSED)
        return hang_up(client, REFUSAL_MALFORMED);
    bool is_accepted = password_admit_socks(worker_of(client), &client->route, password);
    socks_write_verdict(stream_output(stream), is_accepted);
    return is_accepted ? STATE_SOCKS_REQUEST : hang_up(client, REFUSAL_NONE);
}

static enum state run_socks_request(struct client *client)
{
    struct stream *stream = client->stream;
    struct destination wanted;
    enum socks_result result = socks_read_request(&stream->input, stream_output(stream), &wanted);
    if (result == SOCKS_INCOMPLETE)
        return keep_waiting(client);
    if (result == SOCKS_REFUSED)
        return hang_up(client, REFUSAL_MALFORMED);

    bool admitted = route_admit(policy_of(client), &wanted);
    route_fix(&client->route, &wanted);
    /* What no rule names is refused as the raw connection that was asked for. */
    if (!admitted || wanted.scheme == SCHEME_TCP)
        return begin_tunnel(client, SCHEME_TCP, TUNNEL_SOCKS, REFUSAL_NONE);
    socks_write_reply(stream_output(stream), REFUSAL_NONE);
    start_clock(client);
    return STATE_IDENTIFY;
}

static enum state run_postgres(struct client *client)
{
    enum postgres_login_result result = postgres_login_advance(
        worker_of(client), client->stream, &client->route, &client->has_asked_password);
    if (result == POSTGRES_LOGIN_INCOMPLETE)
        return keep_waiting(client);
    return result == POSTGRES_LOGIN_ROUTED
               ? begin_tunnel(client, SCHEME_TCP, TUNNEL_POSTGRES, REFUSAL_NONE)
               : hang_up(client, REFUSAL_NONE);
}

static void on_leaf(struct leaf_wait *wait, SSL *tls)
{
    struct client *client = CONTAINER_OF(wait, struct client, leaf);
    if (tls)
        stream_start_tls(client->stream, tls);
    stream_wake(client->stream);
}

static enum state run_hello(struct client *client)
{
    /* With no CONNECT before it, it has had no way to show one. */
    if (password_is_needed(worker_of(client), &client->route))
        return hang_up(client, REFUSAL_TICKET_REQUIRED);
    struct client_hello hello;
    enum client_hello_result result =
        client_hello_parse(buffer_slice(&client->stream->input), &hello);
    if (result == CLIENT_HELLO_INCOMPLETE)
        return keep_waiting(client);

    struct destination name;
    if (result == CLIENT_HELLO_MALFORMED ||
        route_secure(&client->route, slice_bytes(hello.server_name, hello.server_name_length),
                     &name)
            .refusal)
        return hang_up(client, REFUSAL_MALFORMED);

    const struct policy *policy = policy_of(client);
    if (!decision_is_final(policy_decide_tunnel(policy, &client->route.destination, SCHEME_TLS))) {
        /* The server name is all that ties the connection to the host that the rule names. */
        bool is_named = hello.server_name_length && !hello.hides_name;
        /* A team's service reads this hello too, and decrypts what it cannot tie to a host. */
        is_named |= upstream_proxy_is_service(policy->upstream_proxy);
        is_named &= !client->route.contradicted;
        return begin_tunnel(client, SCHEME_TLS, TUNNEL_HELLO,
                            is_named ? REFUSAL_NONE : REFUSAL_HOST_MISMATCH);
    }
    client->leaf.ready = on_leaf;
    struct proxy_policy_context *payer =
        CONTAINER_OF(tenant_policy_context(worker_of(client), client->route.tenant),
                     struct proxy_policy_context, policy_context);
    leaves_get(&client->owner->leaves, &name, policy, &payer->mint_budgets, &client->leaf);
    return STATE_LEAF;
}

static enum state run_leaf(struct client *client)
{
    struct stream *stream = client->stream;
    stream_pause(stream, !stream->tls && buffer_length(&stream->input) > CLIENT_HELLO_LIMIT);
    if (stream->tls)
        return STATE_HANDSHAKE;
    if (!client->leaf.request)
        return hang_up(client, REFUSAL_OVERLOADED);
    if (!stream->timed_out && stream->status == STREAM_OPEN)
        return STATE_LEAF;

    return hang_up(client, stream->timed_out ? REFUSAL_TIMEOUT : REFUSAL_NONE);
}

static enum state run_handshake(struct client *client)
{
    struct stream *stream = client->stream;
    if (tls_error_is_distrust(stream->tls_error))
        return hang_up(client, REFUSAL_CA_UNTRUSTED);
    if (stream_tls_is_ready(stream))
        return tls_speaks_http2(stream->tls) ? begin_http2(client) : begin_http1(client);
    if (stream->tls_error || stream->status == STREAM_OPEN)
        return keep_waiting(client);
    /* Node sends no alert: it hangs up on reading the certificate. Any other merely went away. */
    bool has_seen_it = tls_has_sent_certificate(stream->tls) && stream_was_read(stream);
    return hang_up(client, has_seen_it ? REFUSAL_CA_UNTRUSTED : REFUSAL_NONE);
}

static enum state run_http1(struct client *client)
{
    switch (http1_server_advance(&client->http1)) {
    case HTTP1_SERVER_WAITING:
        /* What is left is part of a head, or requests that were sent ahead. */
        stream_note_queued(client->stream, buffer_length(&client->stream->input));
        return STATE_HTTP1;
    case HTTP1_SERVER_TUNNEL:
        stream_note_queued(client->stream, 0);
        if (client->route.destination.scheme == SCHEME_TCP)
            return begin_tunnel(client, SCHEME_TCP, TUNNEL_CONNECT, REFUSAL_NONE);
        start_clock(client);
        return STATE_IDENTIFY;
    default:
        return STATE_CLOSED;
    }
}

static enum state run_http2(struct client *client)
{
    if (worker_of(client)->draining)
        http2_session_retire(client->http2);
    enum http2_result result = http2_session_advance(client->http2);
    if (result == HTTP2_WAITING)
        return STATE_HTTP2;
    if (result == HTTP2_VIOLATED)
        proxy_record_refusal(worker_of(client), &client->route, REFUSAL_MALFORMED);
    http2_session_free(client->http2);
    return STATE_CLOSED;
}

static void advance(void *owner)
{
    static enum state (*const run[])(struct client *) = {
        [STATE_IDENTIFY] = run_identify,
        [STATE_SOCKS_GREETING] = run_socks_greeting,
        [STATE_SOCKS_PASSWORD] = run_socks_password,
        [STATE_SOCKS_REQUEST] = run_socks_request,
        [STATE_POSTGRES] = run_postgres,
        [STATE_HELLO] = run_hello,
        [STATE_LEAF] = run_leaf,
        [STATE_HANDSHAKE] = run_handshake,
        [STATE_HTTP1] = run_http1,
        [STATE_HTTP2] = run_http2,
    };
    struct client *client = owner;
    if (client->has_lapsed)
        client->state = hang_up(client, REFUSAL_TICKET_REQUIRED);
    while (client->state != STATE_CLOSED) {
        enum state next = run[client->state](client);
        if (next == client->state) {
            /* Without a connection slot it goes on, so that its request can be told why. */
            connection_slot_take(client->route.slot, client->route.tenant);
            return;
        }
        client->state = next;
    }
    leaves_cancel(&client->owner->leaves, &client->leaf);
    list_remove(&client->link);
    tenant_release(client->route.tenant);
    free(client);
}

static void accept_client(struct worker *worker, int descriptor, SSL *outer_tls,
                          struct route *route)
{
    if (!connection_slot_make_room(worker)) {
        proxy_record_refusal(worker, route, REFUSAL_OVERLOADED);
        SSL_free(outer_tls);
        descriptor_close(&descriptor);
        return;
    }
    struct stream *stream = stream_new(worker->loop, descriptor, &worker->client_count);
    stream->outer_tls = outer_tls;
    route->slot = connection_slot_open(worker, &stream->lease, descriptor);
    connection_slot_take(route->slot, route->tenant);
    /* The server may be the first to speak. */
    if (route->destination.scheme == SCHEME_TCP) {
        tunnel_start(worker, stream, route, TUNNEL_TRANSPARENT, REFUSAL_NONE);
        return;
    }
    struct client *client = allocate(sizeof *client);
    client->owner = proxy_worker_of(worker);
    client->route = *route;
    tenant_hold(route->tenant);
    client->stream = stream;
    list_append(&client->owner->clients, &client->link);
    stream_own(client->stream, advance, client);
    start_clock(client);
    if (worker->draining)
        stream_set_timeout(stream, DRAIN_TIMEOUT);
}

void client_accept_explicit(struct worker *worker, int descriptor, SSL *outer_tls,
                            const struct address *from)
{
    struct route route = {.kind = ROUTE_PROXY};
    address_format(from, route.client);
    accept_client(worker, descriptor, outer_tls, &route);
}

static struct tenant *tenant_behind(const struct worker *worker, const struct gate *gate)
{
    if (!gate || !worker->process->tenant_connections)
        return NULL;
    return tenant_new(gate->policy.length ? gate->policy : worker->policy_context->policy->name,
                      gate->sandbox);
}

static void accept_as_origin(struct worker *worker, int descriptor, const struct gate *gate,
                             bool (*find_dialled)(int descriptor, struct endpoint *dialled))
{
    connection_stats_note_arrival(&worker->stats);
    struct endpoint dialled;
    if (!find_dialled(descriptor, &dialled)) {
        descriptor_close(&descriptor);
        return;
    }
    struct route route = {.kind = ROUTE_FIXED, .tenant = tenant_behind(worker, gate)};
    const struct policy *policy = tenant_policy_context(worker, route.tenant)->policy;
    if (!proxy_find_dialled(proxy_of(worker), gate, &dialled, &route.destination) ||
        decision_is_final(policy_decide_tunnel(policy, &route.destination, SCHEME_TCP))) {
        route.kind = ROUTE_PORT;
        destination_from_endpoint(SCHEME_HTTP, &dialled, &route.destination);
    }
    accept_client(worker, descriptor, NULL, &route);
    tenant_release(route.tenant);
}

void client_accept_transparent(struct worker *worker, int descriptor)
{
    accept_as_origin(worker, descriptor, NULL, socket_local_endpoint);
}

void client_accept_diverted(struct worker *worker, int descriptor, const struct gate *gate)
{
    accept_as_origin(worker, descriptor, gate, socket_original_endpoint);
}

void clients_review_tickets(struct worker *worker)
{
    LIST_EACH (link, &proxy_worker_of(worker)->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        const struct tenant *tenant = client->route.tenant;
        if (!tenant || tenant_review(worker, tenant).refusal != REFUSAL_TICKET_REQUIRED)
            continue;
        if (client->state == STATE_HTTP1)
            http1_server_dismiss(&client->http1);
        else if (client->state == STATE_HTTP2)
            http2_session_retire(client->http2);
        else
            client->has_lapsed = true;
        stream_wake(client->stream);
    }
}

void clients_drain(struct worker *worker)
{
    LIST_EACH (link, &proxy_worker_of(worker)->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->state < STATE_HTTP1 ||
            (client->state == STATE_HTTP1 && http1_server_is_unused(&client->http1)))
            stream_set_timeout(client->stream, DRAIN_TIMEOUT);
        stream_wake(client->stream);
    }
}
