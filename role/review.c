#include "role/review.h"

#include "role/credential.h"

static bool is_usable(const struct policy *policy, secret_set usable, struct slice name)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (secret_set_has(usable, i) && slice_equal(policy->secrets[i].name, name))
            return true;
    }
    return false;
}

/* Until a request has gone, any usable secret may yet go into it. */
static bool keeps_its_secrets(const struct exchange *exchange, const struct policy *policy,
                              secret_set usable)
{
    secret_set used = exchange->forwarded ? exchange->swapped : exchange->decision.usable;
    for (size_t i = 0; i < exchange->policy->secret_count; i++) {
        if (secret_set_has(used, i) &&
            !is_usable(policy, usable, exchange->policy->secrets[i].name))
            return false;
    }
    return true;
}

struct failure review_exchange(const struct exchange *exchange)
{
    if (!exchange->realm->is_retired)
        return (struct failure){0};
    const struct realm *successor = realm_named(exchange->worker, exchange->policy->name);
    if (!successor)
        return failure_of(REFUSAL_NOT_ALLOWED, "its policy has been removed");

    const struct policy *policy = successor->policy;
    const struct address *address = &exchange->report.address;
    struct decision decision = policy_decide(policy, &exchange->request);
    if (!decision.refusal && !keeps_its_secrets(exchange, policy, decision.usable))
        decision.refusal = REFUSAL_SECRET_NOT_BOUND;
    if (!decision.refusal && address->family != ADDRESS_NONE &&
        !policy_permits_address(policy, &exchange->destination, address, false))
        decision.refusal = REFUSAL_ADDRESS_BLOCKED;
    return failure_of(decision.refusal, "the policy has changed");
}

void review_exchanges(struct worker *worker)
{
    /* Ending one exchange may end others, so the list is not walked in place. */
    struct list unseen = {0};
    for (struct link *link = NULL; (link = list_shift(&worker->exchanges));)
        list_append(&unseen, link);
    for (struct link *link = NULL; (link = list_shift(&unseen));) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        list_append(&worker->exchanges, link);
        /* The broker reviews its own, and one that is not yet judged is reviewed when it is. */
        if (exchange->delegated || !exchange->request.destination)
            continue;
        struct failure failure = review_exchange(exchange);
        if (failure.refusal)
            exchange_end(exchange, failure);
    }
}
