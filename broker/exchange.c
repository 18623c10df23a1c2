#include "broker/exchange.h"

#include "broker/broker.h"
#include "broker/capture/export.h"
#include "filter/record.h"

static bool find_destination(struct exchange *exchange, struct http_head *head)
{
    struct destination destination;
    enum refusal refusal =
        destination_parse(exchange->destination.scheme, head->authority, &destination);
    if (refusal)
        return exchange_refuse(exchange, refusal, "its host is not valid");
    exchange->destination = destination;
    return true;
}

static bool read_request(struct exchange *exchange, struct http_head *head)
{
    return decompress_request(exchange, head) && export_read_request(exchange, head);
}

static bool send_to_origin(struct exchange *exchange, struct http_head *head)
{
    /* The proxy counts the same limits, and has only reserved the request so far. */
    if (exchange->tally && !exchange->is_lookup)
        wire_report_sent(&exchange->client);
    exchange_forward_to_origin(exchange, head);
    return true;
}

static const struct chain chain = {
    .exchange_size = sizeof(struct broker_exchange),
    .has_secrets = true,
    .own[PHASE_AUTHORIZE] = &(const struct filter){.head = find_destination},
    .own[PHASE_INSPECT] = &(const struct filter){.head = read_request},
    .own[PHASE_APPROVE] = &rehearse_filter,
    .own[PHASE_INJECT] = &inject_filter,
    .own[PHASE_SEND] = &(const struct filter){.head = send_to_origin},
    .own[PHASE_DECODE] = &decode_filter,
    .own[PHASE_CAPTURE] = &capture_filter,
    .own[PHASE_REDACT] = &redact_filter,
};

/*
 * The proxy hears of a reload after the broker, so it may name a policy version that has been
 * retired. That holds only briefly, or a compromised proxy could keep an old policy's secrets in
 * use.
 */
static struct policy_context *find_policy_context(const struct worker *worker,
                                                  const struct opening *opening)
{
    struct policy_context *in_force = policy_context_named(worker, opening->policy);
    if (in_force && in_force->version->generation == opening->generation)
        return in_force;
    struct policy_context *named = policy_context_find(worker, opening->generation);
    if (named && policy_context_has_just_retired(named) &&
        slice_equal(named->policy->name, opening->policy))
        return named;
    return in_force && opening->generation < in_force->version->generation ? in_force : NULL;
}

/* Nothing shows that it did come by that interface, so only the supervisor's gates are believed. */
static bool may_lack_ticket(const struct worker *worker, const struct opening *opening)
{
    const struct child_process *process = worker->process;
    if (!process->tenant_connections)
        return slice_is(opening->sandbox, process->sandbox);
    return tenant_is_interface(worker, opening->policy, opening->sandbox);
}

/*
 * The sandbox and the policy are the ticket's, whatever the proxy says. A bad one is no breach,
 * since the proxy hears of a reload later: its exchange is refused when it is judged.
 */
static struct policy_context *find_by_ticket(struct worker *worker, struct opening opening,
                                             struct tenant **tenant)
{
    if (!worker->ticket_cache.verifier)
        return NULL;
    if (ticket_cache_admit(worker, opening.ticket, tenant).refusal)
        return tenant_policy_context(worker, *tenant);
    opening.policy = (*tenant)->policy;
    struct policy_context *policy_context = find_policy_context(worker, &opening);
    return policy_context ? policy_context : tenant_policy_context(worker, *tenant);
}

static struct policy_context *find_by_name(const struct worker *worker,
                                           const struct opening *opening, struct tenant **tenant)
{
    struct policy_context *policy_context =
        may_lack_ticket(worker, opening) ? find_policy_context(worker, opening) : NULL;
    if (policy_context && worker->process->tenant_connections)
        *tenant = tenant_new(opening->policy, opening->sandbox);
    return policy_context;
}

struct http_end *broker_exchange_accept(void *worker, const struct opening *opening)
{
    struct tenant *tenant = NULL;
    struct policy_context *policy_context = opening->ticket.length
                                                ? find_by_ticket(worker, *opening, &tenant)
                                                : find_by_name(worker, opening, &tenant);
    if (!policy_context)
        return NULL;
    struct exchange *exchange = exchange_new(policy_context, tenant, &chain);
    tenant_release(tenant);
    exchange->record.id = policy_context->worker->next_wire_id++;
    /* Only the proxy knows where a request came from. All that can be checked is the form. */
    struct address client;
    if (address_parse(opening->client, &client))
        record_client(exchange, opening->client);
    exchange->destination.scheme = opening->secure ? SCHEME_HTTPS : SCHEME_HTTP;
    return &exchange->client;
}
