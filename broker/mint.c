#include "broker/mint.h"

#include "lib/net/loop.h"
#include "policy/decision.h"

enum {
    NAMED_COST = 2,    /* milliseconds: 500 a second */
    REFUSED_COST = 20, /* 50 a second */
    BURST = 10 * 1000, /* how many milliseconds' worth may be spent at once */
};

static bool spend(uint64_t *spent_until, uint64_t cost)
{
    uint64_t now = clock_now();
    uint64_t until = (*spent_until > now ? *spent_until : now) + cost;
    if (until > now + BURST)
        return false;
    *spent_until = until;
    return true;
}

bool mint_leaf(const struct authority *authority, const struct policy *policy,
               struct mint_budgets *budgets, struct slice name, struct slice public_key,
               struct buffer *leaf)
{
    struct destination destination;
    if (destination_parse(SCHEME_HTTPS, name, &destination) != REFUSAL_NONE)
        return false;
    uint64_t cost = authority_mint_cost(authority);
    bool affordable = policy->is_learning || policy_names_destination(policy, &destination)
                          ? spend(&budgets->named_until, cost * NAMED_COST)
                          : spend(&budgets->refused_until, cost * REFUSED_COST);
    struct error error;
    return !affordable ||
           authority_mint(authority, destination_host(&destination), public_key, leaf, &error);
}
