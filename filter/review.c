#include "filter/review.h"

#include "filter/credential.h"
#include "filter/limit.h"
#include "policy/decision.h"

static bool keeps_its_secrets(const struct exchange *exchange, const struct policy *policy,
                              secret_set usable)
{
    for (size_t i = 0; i < exchange->policy->secret_count; i++) {
        if (secret_set_has(exchange->swapped, i) &&
            !policy_diff_find_secret(policy, usable, exchange->policy->secrets[i].name))
            return false;
    }
    /* A captured credential that went by a capture's `to` needs such a rule still. */
    secret_set captured =
        exchange->swapped & ~policy_own_secrets(exchange->policy, exchange->swapped);
    return !(captured & exchange->decision.usable & ~usable);
}

static bool keeps_its_address(const struct exchange *exchange, const struct policy *policy)
{
    const struct address *address = &exchange->report.address;
    return address->family == ADDRESS_NONE ||
           policy_permits_address(policy, &exchange->destination, address,
                                  exchange->report.is_own_address);
}

struct failure review_tenant(const struct exchange *exchange)
{
    const struct tenant *tenant = exchange->tenant;
    struct failure failure = tenant_review(exchange->worker, tenant);
    /* It began in the default policy context, and its own policy has come back since. */
    if (!failure.refusal && tenant && !slice_equal(tenant->policy, exchange->policy->name))
        return failure_of(REFUSAL_NOT_ALLOWED, "its policy has changed; send it again");
    return failure;
}

struct failure review_exchange(const struct exchange *exchange)
{
    struct failure failure = review_tenant(exchange);
    if (failure.refusal || !exchange->policy_context->is_retired)
        return failure;
    const struct policy_context *successor =
        policy_context_named(exchange->worker, exchange->policy->name);
    if (!successor)
        return failure_of(REFUSAL_NOT_ALLOWED, "its policy has been removed");

    const struct policy *policy = successor->policy;
    struct decision decision = policy_decide(policy, &exchange->request);
    /* If the old policy asked too, it is approved or waits. Otherwise it is too late to ask. */
    if (decision_asks(decision) && decision_asks(exchange->decision))
        decision.refusal = REFUSAL_NONE;
    /* A session checks its own secret. */
    if (!decision.refusal && !scheme_is_tunnel(exchange->destination.scheme) &&
        !keeps_its_secrets(exchange, policy, decision.usable))
        decision.refusal = REFUSAL_SECRET_NOT_BOUND;
    if (!decision.refusal && !keeps_its_address(exchange, policy))
        decision.refusal = REFUSAL_ADDRESS_BLOCKED;
    /* The URLs are not kept, so they cannot be judged again. */
    bool may_yet_name_urls =
        exchange->names_urls && (!exchange_has_replied(exchange) || exchange->request.is_websocket);
    if (!decision.refusal && (may_yet_name_urls || policy_diff_adds_checks(exchange->policy, policy,
                                                                           &exchange->request)))
        return failure_of(REFUSAL_DENIED,
                          "it began before the policy gained a check for it; send it again");
    return failure_of(decision.refusal, "the policy has changed");
}

void review_open_exchange(struct exchange *exchange)
{
    /* One that is not yet judged is reviewed when it is, and the broker reviews a delegated one. */
    if (exchange->request.destination &&
        (exchange->delegated || exchange_survives(exchange, review_exchange(exchange))))
        limit_review(exchange);
}
