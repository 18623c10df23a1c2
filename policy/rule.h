/* A compiled rule. config/rule_text.h has the grammar. */
#pragma once

#include "lib/url/destination.h"
#include "policy/method.h"
#include "policy/path.h"
#include "policy/policy.h"
#include "policy/query.h"

/* Between an allow rule and the names of the secrets that it binds: see config/section_allow.c. */
#define RULE_WITH " with "

enum effect {
    EFFECT_ALLOW,
    EFFECT_DENY,
    EFFECT_ASK, /* matches as EFFECT_DENY does */
    EFFECT_COUNT,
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

    /* What the rule's text does not say. */
    secret_set secret; /* the one whose `to` holds this rule, if any; see rule_bind() */
    bool ignores_case; /* it matches a path as rules that refuse do */
    struct position position;
    struct rule_group *group;
    const struct rule *next_for_host;
    const struct rule *next_without_path; /* in its group */
    const struct rule *next_written;
};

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

/* Whether every host that `inner` matches is one that `outer` does. */
static inline bool host_pattern_includes(const struct host_pattern *outer,
                                         const struct host_pattern *inner)
{
    if (outer->kind == HOST_ANY)
        return true;
    if (slice_equal(outer->name, inner->name))
        return outer->kind == inner->kind;
    return outer->kind == HOST_BELOW && inner->name.length > outer->name.length &&
           slice_ends_with(inner->name, outer->name) &&
           inner->name.data[inner->name.length - outer->name.length - 1] == '.';
}

static inline bool host_patterns_overlap(const struct host_pattern *a, const struct host_pattern *b)
{
    return host_pattern_includes(a, b) || host_pattern_includes(b, a);
}

/* For a rule whose host pattern matches: whether its scheme and port do too. */
static inline bool rule_covers(const struct rule *rule, const struct destination *destination)
{
    return (rule->any_scheme || rule->scheme == destination->scheme) &&
           (rule->port == 0 || rule->port == destination->port);
}

/* Of two matching rules, the one to report. The order in which they were written plays no part. */
static inline const struct rule *rule_more_specific(const struct rule *held,
                                                    const struct rule *other)
{
    if (!held)
        return other;
    if (held->host.name.length != other->host.name.length)
        return held->host.name.length > other->host.name.length ? held : other;
    if (held->text.length != other->text.length)
        return held->text.length > other->text.length ? held : other;
    return memcmp(held->text.data, other->text.data, held->text.length) <= 0 ? held : other;
}
