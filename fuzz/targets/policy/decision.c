/*
 * A deny rule always wins, an ask rule holds all that it would deny, and a secret is usable only at
 * a host that its rule names. The input is four lines: a method, a URL, an allowing rule, and a
 * rule that is tried under both deny and ask.
 */
#include "policy/decision.h"
#include "config/policy.h"
#include "config/rule_text.h"
#include "fuzz/fuzz.h"
#include "lib/url/url.h"

/* Adds one line of YAML: `key`, and the rule in single quotes. */
static void write_rule(struct buffer *text, const char *key, const struct rule *rule)
{
    if (!rule)
        return;
    buffer_printf(text, "%s '", key);
    for (size_t i = 0; i < rule->text.length; i++) {
        if (rule->text.data[i] == '\'')
            buffer_put_u8(text, '\'');
        buffer_put_u8(text, (uint8_t)rule->text.data[i]);
    }
    buffer_append(text, SLICE("'\n"));
}

/* Any may be null. */
struct rules {
    const struct rule *allow;
    const struct rule *deny;
    const struct rule *ask;
    const struct rule *secret;
};

/* A policy that is not valid allows nothing. */
static struct decision decide(const struct request *request, struct rules rules)
{
    struct buffer text = {0};
    write_rule(&text, "allow:", rules.allow);
    write_rule(&text, "deny:", rules.deny);
    write_rule(&text, "ask:", rules.ask);
    write_rule(&text, "secrets:\n  KEY:\n    to:", rules.secret);
    struct policy_source source = {.name = SLICE("fuzz"),
                                   .file = SLICE("fuzz.yaml"),
                                   .text = buffer_slice(&text),
                                   .folder = SLICE("/policies"),
                                   .home = SLICE("/home/user")};
    struct error error;
    struct policy *policy = policy_parse(&source, &error);
    struct decision decision = {.refusal = REFUSAL_NOT_ALLOWED};
    if (policy)
        decision = policy_decide(policy, request);
    decision.rule = (struct slice){0}; /* it ends with the policy */
    policy_free(policy);
    buffer_free(&text);
    return decision;
}

/* Written apart from the rule index, to check it. */
static bool names_host(const struct host_pattern *pattern, struct slice host)
{
    if (pattern->kind == HOST_EXACT)
        return slice_equal(pattern->name, host);
    return pattern->kind == HOST_ANY ||
           (host.length > pattern->name.length && slice_ends_with(host, pattern->name) &&
            host.data[host.length - pattern->name.length - 1] == '.');
}

static void check(const struct request *request, const struct rule *allow, const struct rule *deny)
{
    bool is_named = names_host(&allow->host, destination_host(request->destination));
    bool is_allowed = !decide(request, (struct rules){.allow = allow}).refusal;
    bool is_denied = decide(request, (struct rules){.deny = deny}).refusal == REFUSAL_DENIED;
    PROPERTY(!is_allowed || (is_named && allow->port == request->destination->port));
    PROPERTY(decide(request, (struct rules){.allow = allow, .deny = deny}).refusal ||
             (is_allowed && !is_denied));
    PROPERTY(decide(request, (struct rules){.allow = allow, .deny = allow}).refusal);

    struct decision with_secret = decide(request, (struct rules){.deny = deny, .secret = allow});
    PROPERTY(!(with_secret.usable & ~with_secret.bound));
    PROPERTY(!with_secret.usable || (!with_secret.refusal && is_allowed && !is_denied));
}

static void check_ask(const struct request *request, const struct rule *allow,
                      const struct rule *ask)
{
    struct decision alone = decide(request, (struct rules){.ask = ask});
    bool would_deny = decide(request, (struct rules){.deny = ask}).refusal == REFUSAL_DENIED;
    bool is_tunnel = scheme_is_tunnel(request->destination->scheme);
    PROPERTY(alone.refusal && !alone.usable);
    PROPERTY(!decision_asks(alone) || would_deny);
    PROPERTY(!decision_asks(alone) || !is_tunnel || ask->scheme == request->destination->scheme);
    PROPERTY(!would_deny || decide(request, (struct rules){.allow = allow, .ask = ask}).refusal);
    PROPERTY(decision_is_final(decide(request, (struct rules){.deny = ask, .ask = ask})));

    secret_set usable = decide(request, (struct rules){.ask = ask, .secret = allow}).usable;
    PROPERTY(!(usable & ~decide(request, (struct rules){.secret = allow}).usable));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_input(data, size);
    struct slice lines[4];
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        if (!slice_next(&rest, '\n', &lines[i]))
            return 0;
    }
    struct url url;
    if (url_parse_with_tunnels(lines[1], &url) != REFUSAL_NONE)
        return 0;

    struct request request = {
        .destination = &url.destination, .method = lines[0], .target = url.target};
    struct arena arena = {0};
    struct error error;
    const struct rule *allow = rule_parse(lines[2], EFFECT_ALLOW, &arena, &error);
    const struct rule *deny = rule_parse(lines[3], EFFECT_DENY, &arena, &error);
    if (allow && deny) {
        check(&request, allow, deny);
        check_ask(&request, allow, deny);
    }
    arena_free(&arena);
    return 0;
}
