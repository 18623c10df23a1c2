#include "supervisor/control/release.h"

#include <stdlib.h>

#include "config/policy.h"
#include "policy/inquiry.h"
#include "policy/rule.h"

/* A policy of these rules alone, with no secrets. Or null. */
static struct policy *compile(const struct words *rules)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct slice *allow = arena_array(&arena, rules->count, sizeof *allow);
    for (size_t i = 0; i < rules->count; i++) {
        struct slice text = slice_of(rules->items[i]);
        allow[i] = slice_take(text, slice_search(text, SLICE(RULE_WITH)));
    }
    struct error ignored;
    return policy_parse(&(struct policy_source){.allow = allow, .allow_count = rules->count},
                        &ignored);
}

static bool covers(const struct policy *policy, const struct approval_request *waiting)
{
    struct url url;
    if (!slice_is(waiting->rule, UNKNOWN_RULE) || url_parse(waiting->url, &url))
        return false;
    bool is_websocket = slice_is(waiting->method, "WEBSOCKET");
    struct request request = {
        .destination = &url.destination,
        .method = is_websocket ? SLICE("GET") : waiting->method,
        .target = url.target,
        .has_body = waiting->body.length || waiting->is_body_opaque,
        .is_websocket = is_websocket,
        .has_override = waiting->has_override,
    };
    return policy_decide(policy, &request).refusal == REFUSAL_NONE;
}

void release_allowed(struct approvals *approvals, const struct words *rules,
                     const struct audit_actor *by)
{
    struct policy *policy = compile(rules);
    const struct approval *next = policy ? approvals_next(approvals, NULL) : NULL;
    for (const struct approval *each; (each = next);) {
        next = approvals_next(approvals, each);
        struct error ignored;
        if (covers(policy, &each->request))
            (void)!approvals_answer(approvals, slice_of(each->id), APPROVAL_ONCE, by, &ignored);
    }
    policy_free(policy);
}
