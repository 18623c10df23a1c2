/* Decides on a request or a tunnel by its tenant and the policy's rules. */
#include "filter/credential.h"
#include "filter/record.h"
#include "filter/review.h"

/* What an ask rule covers passes here, and waits at the approve phase. */
static struct failure decide(struct exchange *exchange, const struct http_head *head)
{
    struct failure failure = review_tenant(exchange);
    if (failure.refusal)
        return failure;
    exchange->decision = policy_decide(exchange->policy, &exchange->request);
    exchange->record.rule = exchange->decision.rule;
    if (exchange->decision.refusal == REFUSAL_NOT_ALLOWED && exchange->chain->suggest)
        exchange->chain->suggest(exchange, &exchange->request, head);
    if (decision_is_final(exchange->decision))
        return failure_of(exchange->decision.refusal, exchange->decision.detail);
    return review_exchange(exchange);
}

static bool check_placeholders(struct exchange *exchange, const struct http_head *head)
{
    const struct policy *policy = exchange->policy;
    if (exchange->decision.usable && request_overrides_to_trace(head))
        exchange->decision.usable = 0;
    if (!exchange->decision.bound && credential_is_captured(policy, &head->fields))
        return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                               "a captured credential goes only where its issuing secret's `to`, "
                               "or the `to` of a `capture` in the policy, says");
    size_t unbound = credential_find_unbound(policy, exchange->decision.usable, &head->fields);
    if (unbound == NO_SECRET)
        return true;
    if (exchange->chain->suggest)
        exchange->chain->suggest(exchange, &exchange->request, head);
    struct slice name = policy->secrets[unbound].name;
    return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                           "%.*s goes only where secrets.%.*s.to says, and never with TRACE",
                           SLICE_PRINT(name), SLICE_PRINT(name));
}

static bool authorize(struct exchange *exchange, struct http_head *head)
{
    if (!head) {
        exchange->request = (struct request){.destination = &exchange->destination};
        return exchange_survives(exchange, decide(exchange, head));
    }
    record_request(exchange, head);
    exchange->request = exchange_request(exchange, head);
    exchange->request.method = arena_copy(&exchange->arena, head->method);
    exchange->request.target = arena_copy(&exchange->arena, head->target);
    if (!exchange_survives(exchange, decide(exchange, head)))
        return false;

    /* A hostile server on a wildcard rule must never reach the broker's parsers. */
    if (exchange->chain->has_secrets && !exchange->decision.bound)
        return exchange_refuse(exchange, REFUSAL_NOT_ALLOWED, "no secret is bound to its host");
    exchange->is_for_broker = !exchange->chain->has_secrets && exchange->decision.bound;
    /* The broker checks them too, but only the proxy makes suggestions. */
    return check_placeholders(exchange, head);
}

const struct filter authorize_filter = {.head = authorize};
