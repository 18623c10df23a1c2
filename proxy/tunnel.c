#include "proxy/tunnel.h"

#include <sys/socket.h>

#include "filter/limit.h"
#include "filter/record.h"
#include "filter/review.h"
#include "ipc/session_opening.h"
#include "lib/base/file.h"
#include "lib/http/http1_writer.h"
#include "lib/net/splice.h"
#include "policy/postgres_message.h"
#include "policy/session_target.h"
#include "proxy/connection_slot.h"
#include "proxy/proxy.h"
#include "proxy/refusal.h"
#include "proxy/socks.h"

/* RFC 8446 section 6: a fatal access_denied, or internal_error. */
#define ALERT_DENIED "\x15\x03\x03\x00\x02\x02\x31"
#define ALERT_FAILED "\x15\x03\x03\x00\x02\x02\x50"

struct tunnel {
    struct exchange exchange;
    enum tunnel_entrance entrance;
    struct stream *client; /* until the splice has its socket */
    struct lease *lease;   /* from then on, the client's; or null */
    struct pending_connect *dial;
    struct splice splice;
    enum session_protocol protocol;
    struct watch session; /* started while a session has the client's socket too */
    void (*review)(struct open_exchange *open);
};

static struct tunnel *tunnel_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct tunnel, exchange);
}

static void write_http_refusal(const struct exchange *exchange, struct failure failure,
                               struct buffer *output)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct refusal_reply reply;
    refusal_explain(failure, &exchange->destination, &exchange->record, false, &text);
    failure.detail = buffer_slice(&text);
    refusal_reply_write(&reply, FORM_TEXT, failure);
    http1_write_head(output, &reply.head, HTTP1_PLAIN, HTTP1_CLOSE);
    http1_write_data(output, HTTP1_PLAIN, buffer_slice(&reply.body));
    refusal_reply_free(&reply);
}

static void explain_refusal(struct exchange *exchange, struct failure *failure)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    if (!failure->refusal || !tunnel->client || exchange->report.sent)
        return;
    struct buffer *output = stream_output(tunnel->client);
    if (tunnel->entrance == TUNNEL_CONNECT)
        write_http_refusal(exchange, *failure, output);
    else if (tunnel->entrance == TUNNEL_SOCKS)
        socks_write_reply(output, failure->refusal);
    else if (tunnel->protocol == SESSION_POSTGRES)
        postgres_write_refusal(output, *failure);
    else if (tunnel->entrance == TUNNEL_HELLO)
        buffer_append(output, refusal_status(failure->refusal) < 500 ? SLICE(ALERT_DENIED)
                                                                     : SLICE(ALERT_FAILED));
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    connect_cancel(tunnel->dial);
    /* The session writes the record, and knows every reason for an end but a limit. */
    exchange->delegated =
        tunnel->protocol && exchange->report.sent && failure->refusal != REFUSAL_LIMIT;
    if (tunnel->session.started && failure->refusal)
        (void)shutdown(tunnel->client->descriptor, SHUT_RDWR);
    watch_close(&tunnel->session);
    if (!tunnel->client) {
        splice_stop(&tunnel->splice);
        exchange->worker->client_count--;
    }
    if (tunnel->lease)
        tunnel->lease->end(tunnel->lease);
}

static void on_release(struct exchange *exchange)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    bool can_explain =
        tunnel->entrance != TUNNEL_TRANSPARENT || tunnel->protocol == SESSION_POSTGRES;
    if (exchange->report.sent)
        stream_close(tunnel->client, STREAM_DROP);
    else
        stream_close(tunnel->client, can_explain ? STREAM_FINISH : STREAM_RESET);
}

static void on_splice_ended(struct splice *splice, enum refusal refusal)
{
    exchange_end(&CONTAINER_OF(splice, struct tunnel, splice)->exchange, failure_of(refusal, NULL));
}

static bool permit_upload(struct splice *splice, size_t count)
{
    return limit_take(&CONTAINER_OF(splice, struct tunnel, splice)->exchange, count);
}

static void write_success(const struct tunnel *tunnel, struct buffer *output)
{
    if (tunnel->entrance == TUNNEL_CONNECT)
        buffer_append(output, SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
    else if (tunnel->entrance == TUNNEL_SOCKS)
        socks_write_reply(output, REFUSAL_NONE);
}

static void begin_splice(struct tunnel *tunnel, int origin)
{
    struct exchange *exchange = &tunnel->exchange;
    if (!limit_take(exchange, buffer_length(&tunnel->client->input))) {
        descriptor_close(&origin);
        return;
    }
    struct splice *splice = &tunnel->splice;
    *splice = (struct splice){
        .client.delivered = &exchange->record.bytes_down,
        .origin = {.descriptor = origin, .delivered = &exchange->record.bytes_up},
        .timeout = exchange->policy->timeouts.reply,
        .ended = on_splice_ended,
        .permit = permit_upload,
    };
    tunnel->lease = tunnel->client->lease;
    tunnel->client->lease = NULL;
    splice->client.descriptor = stream_detach(tunnel->client, &splice->origin.opening,
                                              &splice->client.opening, &splice->client.outer_tls);
    tunnel->client = NULL;
    exchange->worker->client_count++;
    exchange->report.sent = true;
    exchange->record.bytes_up = buffer_length(&splice->origin.opening);

    write_success(tunnel, &splice->client.opening);
    splice_start(splice, exchange->worker->loop);
}

static void on_session_ended(struct watch *watch)
{
    exchange_end(&CONTAINER_OF(watch, struct tunnel, session)->exchange, (struct failure){0});
}

static void review_handed_over(struct open_exchange *open)
{
    struct tunnel *tunnel = CONTAINER_OF(open, struct tunnel, exchange.open);
    if (limit_counts_bytes(&tunnel->exchange))
        exchange_refuse(&tunnel->exchange, REFUSAL_LIMIT, "it began before its bytes had a limit");
    else
        tunnel->review(open);
}

static void begin_session(struct tunnel *tunnel, int session)
{
    struct exchange *exchange = &tunnel->exchange;
    struct stream *client = tunnel->client;
    bool hands_over = tunnel->protocol == SESSION_POSTGRES && !client->outer_tls &&
                      !stream_backlog(client) && !limit_counts_bytes(exchange) &&
                      buffer_length(&client->input) <= SESSION_INPUT_LIMIT;
    SCOPED(buffer_free) struct buffer owed = {0};
    SCOPED(buffer_free) struct buffer bytes = {0};
    struct session_opening opening = {.client = exchange->record.client,
                                      .is_direct = tunnel->entrance == TUNNEL_POSTGRES};
    if (exchange->tenant)
        opening.ticket = exchange->tenant->ticket;
    if (hands_over) {
        write_success(tunnel, &owed);
        opening.input = buffer_slice(&client->input);
        opening.output = buffer_slice(&owed);
    }
    session_opening_encode(&opening, &bytes);
    exchange->has_early_record = true;
    if (!packet_send(session, buffer_slice(&bytes), hands_over ? client->descriptor : -1)) {
        descriptor_close(&session);
        exchange_refuse(exchange, REFUSAL_OVERLOADED, "its session could not be started");
    } else if (hands_over) {
        exchange->report.sent = true;
        tunnel->review = exchange->open.review;
        exchange->open.review = review_handed_over;
        watch_init(&tunnel->session, exchange->worker->loop, session, WATCH_READ, on_session_ended);
        watch_start(&tunnel->session);
    } else {
        begin_splice(tunnel, session);
    }
}

static void on_dialled(void *context, const struct connect_result *result)
{
    struct tunnel *tunnel = context;
    tunnel->dial = NULL;
    tunnel->exchange.report.address = result->address;
    tunnel->exchange.report.is_own_address = result->is_own_address;
    int origin = result->descriptor;
    struct failure failure = origin < 0
                                 ? (struct failure){result->refusal, .detail = result->detail}
                                 : review_exchange(&tunnel->exchange);
    if (!failure.refusal) {
        (tunnel->protocol ? begin_session : begin_splice)(tunnel, origin);
        return;
    }
    descriptor_close(&origin);
    exchange_end(&tunnel->exchange, failure);
}

/* Whatever the client does meanwhile waits in the kernel. The dial has its own timeout. */
static bool dial(struct exchange *exchange, struct http_head *head)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    REQUIRE(!head && !exchange_needs_approval(exchange));
    stream_own(tunnel->client, NULL, NULL);
    stream_pause(tunnel->client, true);
    exchange->state = EXCHANGE_FORWARDED;
    limit_spend(exchange);
    struct connect_client *asked = &exchange->worker->connector;
    struct connect_request request = {.destination = exchange->destination};
    if (tunnel->protocol) {
        asked = &proxy_worker_of(exchange->worker)->launcher;
        request.sandbox = exchange->sandbox;
    }
    tunnel->dial = connect_start(asked, exchange->policy, request, on_dialled, tunnel);
    return true;
}

/* Reading goes on while the operator is asked, to see the client leave. */
static void on_waiting_client(void *owner)
{
    struct tunnel *tunnel = owner;
    if (tunnel->client->status != STREAM_OPEN)
        exchange_end(&tunnel->exchange, (struct failure){0});
    else
        stream_pause(tunnel->client, buffer_length(&tunnel->client->input) > HTTP_HEAD_LIMIT);
}

static bool watch_client(struct exchange *exchange, struct http_head *head)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    (void)head;
    if (exchange_needs_approval(exchange)) {
        stream_own(tunnel->client, on_waiting_client, tunnel);
        stream_wake(tunnel->client);
    }
    return true;
}

static const struct chain chain = {
    .exchange_size = sizeof(struct tunnel),
    .own[PHASE_APPROVE] = &(const struct filter){.head = watch_client},
    .own[PHASE_SEND] = &(const struct filter){.head = dial, .end = on_end, .release = on_release},
    .own[PHASE_DELIVER] = &(const struct filter){.end = explain_refusal},
    .suggest = record_suggestion,
};

void tunnel_start(struct worker *worker, struct stream *client, const struct route *route,
                  enum tunnel_entrance entrance, enum refusal refusal)
{
    REQUIRE(scheme_is_tunnel(route->destination.scheme));
    struct exchange *exchange =
        exchange_new(tenant_policy_context(worker, route->tenant), route->tenant, &chain);
    struct tunnel *tunnel = tunnel_of(exchange);
    exchange->destination = route->destination;
    record_client(exchange, slice_of(route->client));
    tunnel->entrance = entrance;
    const struct session_target *target =
        session_target_at(exchange->policy->targets, &route->destination);
    if (target && route->destination.scheme == SCHEME_TCP)
        tunnel->protocol = target->protocol;
    exchange->is_approved = tunnel->protocol != SESSION_NONE; /* its session asks */
    tunnel->client = client;
    stream_own(client, NULL, NULL);
    stream_pause(client, true);

    struct failure failure =
        refusal ? failure_of(refusal, NULL) : connection_slot_use(route->slot, route->tenant);
    if (exchange_survives(exchange, failure))
        chain_start(exchange, NULL);
}
