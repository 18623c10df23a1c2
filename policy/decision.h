/* Judging a request or an address against a policy. No I/O, and safe from any thread. */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

/* With the scheme of a tunnel, only the destination counts. */
struct request {
    const struct destination *destination;
    struct slice method;
    struct slice target; /* origin form, or "*" with OPTIONS; anything else is malformed */
    bool has_body;
    bool is_websocket;
    bool has_override; /* a header that overrides the method or the URL */
};

struct decision {
    enum refusal refusal; /* REFUSAL_NONE allows */
    struct slice rule;    /* the rule that decided, in canonical form; empty if none did */
    const char *detail;   /* a fixed clause that says more than the refusal's meaning, or null */
    secret_set bound;     /* to this host, on any port or path. If any are, the broker sends it */
    secret_set usable;    /* whose `to` rules match this request; none with TRACE or if final */
    bool is_learned;      /* only learning lets it through */
    bool lacks_allow;     /* no allow rule covers it; meant only for a decision that asks */
};

/* An ask rule gives a refusal, so that only a caller who knows how to ask lets the request go. */
static inline bool decision_asks(struct decision decision)
{
    return decision.refusal == REFUSAL_NOT_APPROVED;
}

/* Whether it is a refusal that no approval lifts. */
static inline bool decision_is_final(struct decision decision)
{
    return decision.refusal && !decision_asks(decision);
}

struct decision policy_decide(const struct policy *policy, const struct request *request);

/* Whether this host and port may be reached undecrypted, by SCHEME_TLS or SCHEME_TCP. */
struct decision policy_decide_tunnel(const struct policy *policy,
                                     const struct destination *destination, enum scheme scheme);

/* Whether an allow or ask rule covers this host and port, whatever its scheme, methods and path. */
bool policy_names_destination(const struct policy *policy, const struct destination *destination);

/* Whether the host may be dialled at `address`. One of this machine's own counts as private. */
bool policy_permits_address(const struct policy *policy, const struct destination *destination,
                            const struct address *address, bool is_own);

/* The secrets that have a rule for this scheme, host and port. */
secret_set policy_secrets_at(const struct policy *policy, const struct destination *destination);

/*
 * Adds the narrowest rule that allows this request, for advice to the operator. Agent text in it
 * never acts as a wildcard. False if it had to leave out the method or the path.
 */
bool policy_suggest_rule(const struct request *request, struct buffer *rule);
/*
 * That rule, "with" the secrets that the request has `carried` and may not use; or "--preset NAME"
 * for what a wider preset should check. Adds nothing if no rule would work, if it would take a key
 * to a new host, or for telemetry.
 */
void policy_suggest(const struct policy *policy, const struct request *request, secret_set carried,
                    struct buffer *suggestion);
bool suggestion_is_rule(struct slice suggestion);
/* Adds a suggestion as the flag that applies it, quoted for a shell. */
void suggestion_write_flag(struct slice suggestion, struct buffer *output);

/* Whether the policy spells this host out somewhere, and does not just cover it by a wildcard. */
bool policy_names_host(const struct policy *policy, const struct destination *destination);

/* Whether learning may allow a request to this destination, to which `bound` are bound. */
bool learning_covers(const struct policy *policy, const struct destination *destination,
                     secret_set bound);

/* Whether only learning leads to this destination, so that upstream.private does not apply. */
bool learning_keeps_public(const struct policy *policy, const struct destination *destination);

/* Whether `unknown: ask` may hold a request to this destination. Its decision has this rule. */
bool unknown_covers(const struct policy *policy, const struct destination *destination,
                    secret_set bound);
#define UNKNOWN_RULE "unknown: ask"

enum reach {
    REACH_NONE,   /* the policy allows no request or tunnel to this host and port */
    REACH_PROXY,  /* a tunnel, or a host with no secret */
    REACH_BROKER, /* a host with a secret */
};

enum reach policy_reach(const struct policy *policy, const struct destination *destination);
/* The same, once the operator has approved a request to it. */
enum reach policy_reach_approved(const struct policy *policy,
                                 const struct destination *destination);

/* The secret of this name among `secrets` of the policy, or null. */
const struct secret *policy_diff_find_secret(const struct policy *policy, secret_set secrets,
                                             struct slice name);

/* Whether `later` would put this request to a check that `earlier` does not. */
bool policy_diff_adds_checks(const struct policy *earlier, const struct policy *later,
                             const struct request *request);
