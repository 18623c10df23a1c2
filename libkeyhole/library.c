#include "libkeyhole/include/keyhole.h"

#include <sodium.h>
#include <stdlib.h>

#include "config/policy.h"
#include "lib/base/memory.h"
#include "policy/git_request.h"
#include "policy/graphql_policy.h"
#include "policy/inquiry.h"
#include "policy/method.h"
#include "policy/operation.h"
#include "policy/session_target.h"

#define KNOWN_FLAGS ((unsigned)(KEYHOLE_HAS_BODY | KEYHOLE_HAS_OVERRIDE))

struct keyhole_policy {
    struct policy *parsed;
};

struct keyhole_decision {
    const struct policy *policy;
    enum refusal refusal;
    char *rule;
    /* Only if the request is allowed. */
    struct destination destination;
    char *target;
};

static struct policy *parse(const char *name, struct slice text, struct error *error)
{
    if (sodium_init() < 0) {
        error_format(error, "cannot initialise libsodium");
        return NULL;
    }
    if (text.length > POLICY_FILE_LIMIT) {
        error_format(error, "%s: it is larger than %zu bytes", name, POLICY_FILE_LIMIT);
        return NULL;
    }
    /* The files that a policy names are never opened here, so any folder will do. */
    struct policy_source source = {
        .name = SLICE("default"),
        .file = slice_of(name),
        .text = text,
        .folder = SLICE("/"),
        .home = SLICE("/"),
    };
    return policy_parse(&source, error);
}

struct keyhole_policy *keyhole_policy_parse(const char *name, const char *text, size_t length,
                                            char *error, size_t error_size)
{
    struct error failure;
    struct policy *parsed = parse(name, slice_bytes(text, length), &failure);
    if (!parsed) {
        if (error_size > 0)
            slice_to_string(slice_of(failure.message), error, error_size);
        return NULL;
    }
    struct keyhole_policy *policy = allocate(sizeof *policy);
    policy->parsed = parsed;
    return policy;
}

void keyhole_policy_free(struct keyhole_policy *policy)
{
    if (policy)
        policy_free(policy->parsed);
    free(policy);
}

/* Whether the proxy would read more of it before deciding, which the caller has not shown. */
static bool needs_inspection(const struct policy *policy, const struct request *request)
{
    const struct destination *destination = request->destination;
    if (session_target_at(policy->targets, destination))
        return true;
    if (scheme_is_tunnel(destination->scheme))
        return false;
    bool may_carry_call = !git_request_only_reads(request) || slice_has(request->target, '?');
    return graphql_policy_match(policy, request).refusal != REFUSAL_NOT_ALLOWED ||
           (services_on_host(policy, PROTOCOL_GIT, destination) &&
            git_request_classify(request) != GIT_OTHER) ||
           (may_carry_call && (services_on_host(policy, PROTOCOL_MCP, destination) ||
                               services_on_host(policy, PROTOCOL_MODEL, destination)));
}

struct keyhole_decision *keyhole_decide(const struct keyhole_policy *policy, const char *method,
                                        const char *url, size_t url_length, unsigned flags)
{
    struct keyhole_decision *decision = allocate(sizeof *decision);
    decision->policy = policy->parsed;
    struct request request = {
        .method = slice_of(method),
        .has_body = flags & KEYHOLE_HAS_BODY,
        .has_override = flags & KEYHOLE_HAS_OVERRIDE,
    };
    if (flags & ~KNOWN_FLAGS || !slice_is_http_token(request.method)) {
        decision->refusal = REFUSAL_MALFORMED;
        return decision;
    }

    struct url_answer answer = {0};
    policy_decide_url(policy->parsed, slice_bytes(url, url_length), request, &answer);
    if (!decision_is_final(answer.decision) && needs_inspection(policy->parsed, &answer.request))
        answer.decision = (struct decision){.refusal = REFUSAL_NOT_ALLOWED};

    decision->refusal = answer.decision.refusal;
    if (answer.decision.rule.length)
        decision->rule = format_string("%.*s", SLICE_PRINT(answer.decision.rule));
    if (decision->refusal == REFUSAL_NONE) {
        decision->destination = answer.url.destination;
        decision->target = format_string("%.*s", SLICE_PRINT(answer.request.target));
    }
    buffer_free(&answer.target);
    return decision;
}

void keyhole_decision_free(struct keyhole_decision *decision)
{
    if (!decision)
        return;
    free(decision->rule);
    free(decision->target);
    free(decision);
}

bool keyhole_decision_allows(const struct keyhole_decision *decision)
{
    return decision->refusal == REFUSAL_NONE;
}

bool keyhole_decision_asks(const struct keyhole_decision *decision)
{
    return decision->refusal == REFUSAL_NOT_APPROVED;
}

const char *keyhole_decision_reason(const struct keyhole_decision *decision)
{
    return refusal_code(decision->refusal);
}

const char *keyhole_decision_rule(const struct keyhole_decision *decision)
{
    return decision->rule;
}

const char *keyhole_decision_scheme(const struct keyhole_decision *decision)
{
    return decision->refusal ? NULL : scheme_name(decision->destination.scheme);
}

const char *keyhole_decision_host(const struct keyhole_decision *decision)
{
    return decision->refusal ? NULL : decision->destination.host;
}

uint16_t keyhole_decision_port(const struct keyhole_decision *decision)
{
    return decision->destination.port;
}

const char *keyhole_decision_target(const struct keyhole_decision *decision)
{
    return decision->target;
}

bool keyhole_decision_permits_address(const struct keyhole_decision *decision, const char *address,
                                      bool is_own)
{
    struct address parsed;
    return decision->refusal == REFUSAL_NONE && address_parse(slice_of(address), &parsed) &&
           policy_permits_address(decision->policy, &decision->destination, &parsed, is_own);
}
