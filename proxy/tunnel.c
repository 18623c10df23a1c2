#include "proxy/tunnel.h"

#include "filter/limit.h"
#include "filter/record.h"
#include "filter/review.h"
#include "lib/base/file.h"
#include "lib/http/http1_writer.h"
#include "lib/net/splice.h"
#include "proxy/connection_slot.h"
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
    if (!failure->refusal || !tunnel->client)
        return;
    struct buffer *output = stream_output(tunnel->client);
    if (tunnel->entrance == TUNNEL_CONNECT)
        write_http_refusal(exchange, *failure, output);
    else if (tunnel->entrance == TUNNEL_SOCKS)
        socks_write_reply(output, failure->refusal);
    else if (tunnel->entrance == TUNNEL_HELLO)
        buffer_append(output, refusal_status(failure->refusal) < 500 ? SLICE(ALERT_DENIED)
                                                                     : SLICE(ALERT_FAILED));
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    struct tunnel *tunnel = tunnel_of(exchange);
    (void)failure;
    connect_cancel(tunnel->dial);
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
    stream_close(tunnel->client,
                 tunnel->entrance == TUNNEL_TRANSPARENT ? STREAM_RESET : STREAM_FINISH);
}

static void on_splice_ended(struct splice *splice, enum refusal refusal)
{
    exchange_end(&CONTAINER_OF(splice, struct tunnel, splice)->exchange, failure_of(refusal, NULL));
}

static bool permit_upload(struct splice *splice, size_t count)
{
    return limit_take(&CONTAINER_OF(splice, struct tunnel, splice)->exchange, count);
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

    if (tunnel->entrance == TUNNEL_CONNECT)
        buffer_append(&splice->client.opening,
                      SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
    else if (tunnel->entrance == TUNNEL_SOCKS)
        socks_write_reply(&splice->client.opening, REFUSAL_NONE);
    splice_start(splice, exchange->worker->loop);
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
        begin_splice(tunnel, origin);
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
    tunnel->dial = connect_start(&exchange->worker->connector, exchange->policy,
                                 (struct connect_request){.destination = exchange->destination},
                                 on_dialled, tunnel);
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
    tunnel->client = client;
    stream_own(client, NULL, NULL);
    stream_pause(client, true);

    struct failure failure =
        refusal ? failure_of(refusal, NULL) : connection_slot_use(route->slot, route->tenant);
    if (exchange_survives(exchange, failure))
        chain_start(exchange, NULL);
}
