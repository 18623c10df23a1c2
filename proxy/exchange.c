#include "proxy/exchange.h"

#include "filter/credential.h"
#include "filter/limit.h"
#include "filter/record.h"
#include "filter/review.h"
#include "policy/unbound.h"
#include "proxy/connection_slot.h"
#include "proxy/proxy.h"
#include "proxy/refusal.h"

struct proxy_exchange {
    struct exchange exchange;
    const struct route *route;
    enum refusal_form form;
};

static struct proxy_exchange *ours(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct proxy_exchange, exchange);
}

static struct slice keep_unbound_name(struct exchange *exchange, struct slice text)
{
    struct slice name = unbound_find_name(text);
    return name.length ? arena_copy(&exchange->arena, name) : name;
}

static struct slice find_unbound_name(struct exchange *exchange, const struct http_head *head)
{
    struct slice name =
        keep_unbound_name(exchange, slice_drop(head->target, slice_find(head->target, '?')));
    for (size_t i = 0; !name.length && i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        if (!header_holds_credentials(exchange->policy, ~(secret_set)0, field->name))
            continue;
        struct credential credential;
        credential_read(exchange->policy, field, &credential);
        name = keep_unbound_name(exchange, credential.is_basic ? buffer_slice(&credential.decoded)
                                                               : field->value);
        credential_free(&credential);
    }
    return name;
}

/* A secret's `to` also allows its hosts, so binding cures not-allowed, but not a denial. */
static bool binding_would_help(const struct exchange *exchange, const struct http_head *head)
{
    struct request request = exchange_request(exchange, head);
    return !review_tenant(exchange).refusal &&
           policy_decide(exchange->policy, &request).refusal != REFUSAL_DENIED;
}

/* Refuses a request whose credential is the placeholder of a masked value (policy/unbound.h). */
static bool check_bound(struct exchange *exchange, const struct http_head *head)
{
    struct slice name = find_unbound_name(exchange, head);
    if (!name.length || !binding_would_help(exchange, head))
        return true;
    record_request(exchange, head);
    exchange->record.unbound = name;
    return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                           "%s is masked, and is not one of the policy's secrets", name.data);
}

static bool find_destination(struct exchange *exchange, struct http_head *head)
{
    ours(exchange)->form = refusal_choose_form(head);
    const struct route *route = ours(exchange)->route;
    struct failure failure = route_request(route, head, &exchange->arena, &exchange->destination);
    if (!failure.refusal)
        failure = connection_slot_use(route->slot, route->tenant);
    if (failure.refusal)
        record_request(exchange, head);
    return exchange_survives(exchange, failure) && check_bound(exchange, head);
}

/* The broker may hold a request for long, and until now it has only been reserved. */
static void on_sent_by_broker(struct http_end *origin)
{
    limit_spend(CONTAINER_OF(origin, struct exchange, origin));
}

static void delegate(struct exchange *exchange, struct http_head *head)
{
    struct wire *wire = exchange->worker->wire;
    struct opening opening = {exchange->sandbox, exchange->policy->name,
                              exchange->policy_context->version->generation,
                              exchange->destination.scheme == SCHEME_HTTPS, .ticket = {0}};
    opening.client = exchange->record.client;
    if (exchange->tenant)
        opening.ticket = exchange->tenant->ticket;
    struct http_end *broker = wire ? wire_open(wire, &opening, on_sent_by_broker) : NULL;
    if (!broker) {
        exchange_end(exchange, failure_of(wire ? REFUSAL_OVERLOADED : REFUSAL_BROKER_DOWN, NULL));
        return;
    }
    exchange->delegated = true;
    exchange->record.id = exchange->worker->next_wire_id++;
    exchange_forward(exchange, broker, head);
}

static bool send_request(struct exchange *exchange, struct http_head *head)
{
    if (exchange->is_for_broker)
        delegate(exchange, head);
    else
        exchange_forward_to_origin(exchange, head);
    return true;
}

static void explain_refusal(struct exchange *exchange, struct failure *cause)
{
    if (!cause->refusal || exchange_has_replied(exchange))
        return;
    struct failure failure = *cause;
    SCOPED(buffer_free) struct buffer text = {0};
    refusal_explain(failure, &exchange->destination, &exchange->record,
                    proxy_serves_run(proxy_of(exchange->worker)), &text);
    struct refusal_reply reply;
    failure.detail = buffer_slice(&text);
    refusal_reply_write(&reply, ours(exchange)->form, failure);
    reply.head.has_body = reply.head.has_body && !slice_is(exchange->record.method, "HEAD");

    http_send_head(&exchange->client, &reply.head);
    if (reply.head.has_body)
        http_send_data(&exchange->client, buffer_slice(&reply.body));
    http_send_finish(&exchange->client, &(struct http_fields){0});
    refusal_reply_free(&reply);
}

static const struct chain chain = {
    .exchange_size = sizeof(struct proxy_exchange),
    .own[PHASE_AUTHORIZE] = &(const struct filter){.head = find_destination},
    .own[PHASE_SEND] = &(const struct filter){.head = send_request},
    .own[PHASE_DELIVER] = &(const struct filter){.end = explain_refusal},
    .suggest = record_suggestion,
};

static struct exchange *start(struct worker *worker, const struct route *route,
                              struct http_end *client)
{
    struct exchange *exchange =
        exchange_new(tenant_policy_context(worker, route->tenant), route->tenant, &chain);
    ours(exchange)->route = route;
    record_client(exchange, slice_of(route->client));
    if (route->kind == ROUTE_FIXED)
        exchange->destination = route->destination;
    if (client)
        http_link(client, &exchange->client);
    return exchange;
}

void proxy_exchange_open(struct worker *worker, const struct route *route, struct http_end *client)
{
    start(worker, route, client);
}

void proxy_exchange_fail(struct http_end *client, struct failure failure)
{
    if (client->peer)
        exchange_end(CONTAINER_OF(client->peer, struct exchange, client), failure);
}

bool proxy_exchange_may_await_approval(const struct http_end *client)
{
    return client->peer &&
           exchange_needs_approval(CONTAINER_OF(client->peer, struct exchange, client));
}

bool proxy_exchange_connect(struct worker *worker, const struct route *route,
                            struct http_end *client, const struct http_head *head,
                            struct destination *tunnel)
{
    *tunnel = (struct destination){0};
    struct failure failure = route_connect(route, head, tunnel);
    if (!failure.refusal &&
        route_admit(tenant_policy_context(worker, route->tenant)->policy, tunnel))
        return true;

    struct exchange *exchange = start(worker, route, client);
    record_request(exchange, head);
    if (tunnel->host_length)
        exchange->destination = *tunnel;
    if (!failure.refusal) {
        failure.refusal = REFUSAL_NOT_ALLOWED;
        record_suggestion(exchange, &(struct request){.destination = tunnel}, NULL);
    }
    exchange_end(exchange, failure);
    return false;
}

void proxy_exchange_turn_away(struct worker *worker, const struct route *route,
                              struct http_end *client, struct http_head *head,
                              struct failure failure)
{
    struct exchange *exchange = start(worker, route, client);
    if (head) {
        /* Only so that the record says where it was going, if that can be told. */
        struct destination *wanted = &exchange->destination;
        (void)!(slice_is(head->method, "CONNECT")
                    ? route_connect(route, head, wanted)
                    : route_request(route, head, &exchange->arena, wanted))
            .refusal;
        ours(exchange)->form = refusal_choose_form(head);
        record_request(exchange, head);
    }
    exchange_end(exchange, failure);
}

void proxy_record_refusal(struct worker *worker, const struct route *route, enum refusal refusal)
{
    exchange_end(start(worker, route, NULL), failure_of(refusal, NULL));
}
