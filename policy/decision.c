#include "policy/decision.h"

#include "policy/rule_index.h"
#include "policy/telemetry.h"
#include "policy/upstream_proxy.h"

/* A request taken apart, with the rules for its host. */
struct parsed_request {
    const struct request *request;
    const struct host_entries *entries;
    const struct table *branches;
    method_set method;
    method_set folded_method;
    struct slice path;
    struct slice query;
};

/* What the rules say under one reading of the path. */
struct findings {
    const struct rule *allowing;
    const struct rule *denying;
    const struct rule *asking;
    secret_set usable;
    const char *in_the_way; /* of a rule that nearly allowed it */
};

/* What kinds of rule apply to the destination. */
struct survey {
    secret_set bound;
    bool has_narrowed_rules;
    bool has_path_rules;
    unsigned oddities; /* of the patterns */
};

static bool is_well_formed(const struct request *request)
{
    struct slice target = request->target;
    if (!slice_is_http_token(request->method) ||
        slice_equal_fold(request->method, SLICE("CONNECT")) ||
        method_find_fold(request->method) == METHOD_WEBSOCKET)
        return false;
    if (slice_is(target, "*")) /* RFC 9112 section 3.2.4 */
        return slice_is(request->method, "OPTIONS");
    /* RFC 9112 section 3.2.1. Some servers would end the path at a #, and others would not. */
    for (size_t i = 0; i < target.length; i++) {
        uint8_t byte = (uint8_t)target.data[i];
        if (byte <= ' ' || byte == 0x7f || byte == '#')
            return false;
    }
    return slice_starts_with(target, SLICE("/"));
}

/*
 * For a rule whose destination and path match. Where servers might read the request differently, a
 * deny or ask rule applies and an allow rule does not.
 */
static void weigh(const struct parsed_request *parsed, const struct rule *rule,
                  struct findings *findings)
{
    bool has_query = rule->query.name.length > 0;
    if (rule->effect != EFFECT_ALLOW) {
        const struct rule **found =
            rule->effect == EFFECT_DENY ? &findings->denying : &findings->asking;
        if ((!rule->methods || rule->methods & parsed->folded_method) &&
            (!has_query || query_may_meet(parsed->query, &rule->query)))
            *found = rule_more_specific(*found, rule);
        return;
    }
    if ((rule->methods && !(rule->methods & parsed->method)) ||
        (has_query && !query_surely_meets(parsed->query, &rule->query)))
        return;
    bool only_reads = rule->methods && !(rule->methods & ~(method_set)METHODS_THAT_READ);
    if (only_reads && parsed->request->has_body) {
        findings->in_the_way = "a rule that lists only GET or HEAD permits no body";
        return;
    }
    if (only_reads && parsed->request->is_websocket && !(rule->methods & METHOD_WEBSOCKET)) {
        findings->in_the_way = "a rule that lists only GET or HEAD permits no WebSocket";
        return;
    }
    findings->allowing = rule_more_specific(findings->allowing, rule);
    findings->usable |= rule->secret;
}

/* Also weighs the rules that have no path, since no reading changes what they say. */
static struct survey survey_rules(const struct parsed_request *parsed, struct findings *findings)
{
    struct survey survey = {0};
    struct group_cursor cursor = {.entries = parsed->entries};
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        survey.bound |= group->bound;
        if (!rule_covers(group->first, parsed->request->destination))
            continue;
        survey.has_narrowed_rules |= group->has_narrowed_rules;
        survey.has_path_rules |= group->has_path_rules;
        survey.oddities |= group->oddities;
        for (const struct rule *rule = group->without_path; rule; rule = rule->next_without_path)
            weigh(parsed, rule, findings);
    }
    return survey;
}

static void weigh_path_rules(const struct parsed_request *parsed, unsigned reading,
                             struct slice path, struct findings *findings)
{
    struct group_cursor groups = {.entries = parsed->entries};
    for (const struct rule_group *group; (group = group_cursor_next(&groups));) {
        if (!group->has_path_rules || !rule_covers(group->first, parsed->request->destination))
            continue;
        struct path_cursor cursor = {.branches = parsed->branches,
                                     .pending = {{.node = &group->paths, .rest = path}},
                                     .count = 1};
        for (const struct rule *rule; (rule = path_cursor_next(&cursor));) {
            if (path_pattern_matches(&rule->path, reading, path,
                                     rule->effect != EFFECT_ALLOW || rule->ignores_case))
                weigh(parsed, rule, findings);
        }
    }
}

static struct decision refuse(enum refusal refusal, const char *detail)
{
    return (struct decision){.refusal = refusal, .detail = detail};
}

static struct decision conclude(const struct findings *findings)
{
    if (findings->denying)
        return (struct decision){.refusal = REFUSAL_DENIED, .rule = findings->denying->text};
    if (findings->asking)
        return (struct decision){.refusal = REFUSAL_NOT_APPROVED,
                                 .rule = findings->asking->text,
                                 .usable = findings->usable,
                                 .lacks_allow = !findings->allowing};
    if (findings->allowing)
        return (struct decision){.rule = findings->allowing->text, .usable = findings->usable};
    return refuse(REFUSAL_NOT_ALLOWED, findings->in_the_way);
}

/* Not inlined, so that plain paths do not pay for clearing `space`. */
__attribute__((noinline)) static struct decision
judge_every_reading(const struct parsed_request *parsed, unsigned oddities,
                    const struct findings *without_path)
{
    char space[PATH_LIMIT];
    struct decision decision = {0};
    secret_set usable = ~(secret_set)0;
    bool lacks_allow = false;
    unsigned reading = 0;
    do {
        struct slice path;
        const char *hazard = path_read(parsed->path, reading, space, &path);
        if (hazard)
            return refuse(REFUSAL_AMBIGUOUS_PATH, hazard);
        struct findings findings = *without_path;
        weigh_path_rules(parsed, reading, path, &findings);
        if (reading == 0 || findings.denying || (findings.asking && !decision_asks(decision)))
            decision = conclude(&findings);
        else if (!findings.allowing && decision.refusal == REFUSAL_NONE)
            decision = refuse(REFUSAL_NOT_ALLOWED,
                              "some servers would read the path as one that is not allowed");
        usable &= findings.usable;
        decision.usable &= usable;
        lacks_allow |= !findings.allowing;
        decision.lacks_allow = lacks_allow;
    } while (decision.refusal != REFUSAL_DENIED && reading_next(&reading, oddities));
    return decision;
}

static struct decision judge(const struct parsed_request *parsed, const struct survey *survey,
                             struct findings *findings)
{
    if (!is_well_formed(parsed->request))
        return refuse(REFUSAL_MALFORMED, "the method or the target is not valid");
    if (findings->denying || !survey->has_narrowed_rules)
        return conclude(findings);
    if (parsed->request->has_override)
        return refuse(REFUSAL_AMBIGUOUS_PATH, "a header overrides the method or the URL");
    if (query_may_name(parsed->query, SLICE("_method")))
        return refuse(REFUSAL_AMBIGUOUS_PATH, "the _method parameter overrides the method");
    if (!survey->has_path_rules || slice_is(parsed->path, "*"))
        return conclude(findings);

    if (parsed->path.length > PATH_LIMIT)
        return refuse(REFUSAL_TARGET_TOO_LARGE, "the path is too long to match against rules");
    if (survey->oddities || !path_is_plain(parsed->path))
        return judge_every_reading(parsed, survey->oddities | path_oddities(parsed->path),
                                   findings);
    weigh_path_rules(parsed, 0, parsed->path, findings);
    return conclude(findings);
}

/* Judges again as if a rule allowed it, so that deny and ask rules also beat learning. */
static struct decision judge_as_learned(const struct parsed_request *parsed)
{
    static const struct rule anything = {.effect = EFFECT_ALLOW, .text = SLICE_INIT("")};
    struct findings findings = {.allowing = &anything};
    struct survey survey = survey_rules(parsed, &findings);
    struct decision decision = judge(parsed, &survey, &findings);
    if (decision.refusal)
        return decision;
    decision.is_learned = true;
    decision.rule = (struct slice){0};
    decision.usable = 0;
    return decision;
}

/* What learning would let through waits for the operator instead. */
static struct decision judge_as_unknown(const struct parsed_request *parsed)
{
    struct decision decision = judge_as_learned(parsed);
    if (decision.refusal)
        return decision;
    return (struct decision){REFUSAL_NOT_APPROVED, SLICE(UNKNOWN_RULE), .lacks_allow = true};
}

/* The operator is asked about telemetry only by a rule that allows it, or spells out its host. */
static bool is_not_worth_asking(const struct request *request, struct decision decision)
{
    return decision_asks(decision) && decision.lacks_allow &&
           is_telemetry(request->destination, request->target) &&
           slice_search(decision.rule, destination_host(request->destination)) ==
               decision.rule.length;
}

struct decision policy_decide(const struct policy *policy, const struct request *request)
{
    if (scheme_is_tunnel(request->destination->scheme))
        return policy_decide_tunnel(policy, request->destination, request->destination->scheme);
    struct host_entries entries;
    rule_index_find(policy->index, request->destination, &entries);
    struct parsed_request parsed = {
        .request = request,
        .entries = &entries,
        .branches = &policy->index->branches,
        .method = method_find(request->method),
        .folded_method = method_find_fold(request->method),
    };
    if (request->is_websocket) {
        parsed.method |= METHOD_WEBSOCKET;
        parsed.folded_method |= METHOD_WEBSOCKET;
    }
    slice_cut(request->target, '?', &parsed.path, &parsed.query);

    struct findings findings = {0};
    struct survey survey = survey_rules(&parsed, &findings);
    struct decision decision = judge(&parsed, &survey, &findings);
    if (decision.refusal == REFUSAL_NOT_ALLOWED &&
        learning_covers(policy, request->destination, survey.bound))
        decision = judge_as_learned(&parsed);
    if (decision.refusal == REFUSAL_NOT_ALLOWED &&
        unknown_covers(policy, request->destination, survey.bound))
        decision = judge_as_unknown(&parsed);
    if (is_not_worth_asking(request, decision))
        decision = refuse(REFUSAL_NOT_ALLOWED, NULL);
    decision.bound = survey.bound | upstream_proxy_login_sent_to(policy, request->destination);
    if (method_is_echoed(request->method))
        decision.usable = 0;
    return decision;
}
