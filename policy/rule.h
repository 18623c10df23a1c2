/* The rule grammar: [METHOD,... ][scheme://]host[:port][/path][?name=value] */
#pragma once

#include "lib/url/destination.h"
#include "policy/method.h"
#include "policy/path.h"
#include "policy/policy.h"
#include "policy/query.h"

enum effect {
    EFFECT_ALLOW,
    EFFECT_DENY,
    EFFECT_ASK, /* matches as EFFECT_DENY does */
};

enum host_kind {
    HOST_EXACT,
    HOST_BELOW, /* *.name */
    HOST_ANY,   /* * */
};

struct host_pattern {
    enum host_kind kind;
    struct slice name; /* canonical, without the star and its dot */
};

struct rule {
    enum effect effect;
    method_set methods; /* none means any */
    bool any_scheme;    /* never in a rule that allows */
    enum scheme scheme;
    struct host_pattern host;
    uint16_t port; /* 0 means any, never in a rule that allows */
    struct path_pattern path;
    struct query_condition query;
    struct slice text; /* canonical, and a C string: it parses back to the same rule */

    /* Not set by rule_parse(). */
    secret_set secret; /* the one whose `to` holds this rule, if any; see rule_bind() */
    struct position position;
    struct rule_group *group;
    const struct rule *next_for_host;
    const struct rule *next_without_path; /* in its group */
    const struct rule *next_written;
};

/* Results live in `arena`. Messages have the form "cause; fix". */
MUST_CHECK bool host_pattern_parse(struct slice text, struct arena *arena,
                                   struct host_pattern *host, struct error *error);
MUST_CHECK struct rule *rule_parse(struct slice text, enum effect effect, struct arena *arena,
                                   struct error *error);

static inline bool rule_has_path(const struct rule *rule)
{
    return rule->path.readings != NULL;
}

/* The port that the rule names or implies as a way out. 0 if there is none. */
static inline uint16_t rule_opened_port(const struct rule *rule)
{
    if (rule->effect == EFFECT_DENY)
        return 0;
    return rule->port ? rule->port : scheme_default_port(rule->scheme);
}

/* Whether the rule by itself lets undecrypted bytes out, with approval or without. */
static inline bool rule_opens_tunnel(const struct rule *rule)
{
    return scheme_is_tunnel(rule->scheme) && rule_opened_port(rule) != 0;
}

/* Whether the rule looks at more than the destination. */
static inline bool rule_is_narrowed(const struct rule *rule)
{
    return rule->methods || rule_has_path(rule) || rule->query.name.length;
}
