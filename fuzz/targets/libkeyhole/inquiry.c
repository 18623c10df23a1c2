/*
 * All that can be asked of a policy about a request agrees with the decision. The input is a policy
 * whose first lines are comments that hold requests: #METHOD URL
 */
#include "policy/inquiry.h"
#include "config/policy.h"
#include "fuzz/fuzz.h"
#include "libkeyhole/include/keyhole.h"
#include "policy/decision.h"
#include "policy/graphql.h"
#include "policy/graphql_policy.h"
#include "policy/operation.h"
#include "policy/session_target.h"
#include "policy/upstream_proxy.h"

static struct policy *parse(struct slice text, const struct slice *rule, const struct slice *preset)
{
    static const struct slice stored = SLICE_INIT("GITHUB_TOKEN");
    struct policy_source source = {.name = SLICE("default"),
                                   .file = SLICE("fuzz.yaml"),
                                   .text = text,
                                   .folder = SLICE("/"),
                                   .home = SLICE("/"),
                                   .allow = rule,
                                   .allow_count = rule != NULL,
                                   .presets = preset,
                                   .preset_count = preset != NULL,
                                   .stored = &stored,
                                   .stored_count = preset != NULL};
    struct error error;
    return policy_parse(&source, &error);
}

static void check_suggested_preset(struct slice name, const struct request *request)
{
    struct policy *policy = parse(SLICE(""), NULL, &name);
    PROPERTY(policy && !policy_decide(policy, request).refusal);
    policy_free(policy);
}

/* The agent chose the request, so nothing in it may widen the rule or act in a shell. */
static void check_suggested_rule(struct slice text, const struct request *request)
{
    const struct destination *destination = request->destination;
    PROPERTY(!slice_has(text, '*') && !slice_has(text, '\'') && !slice_has(text, '\n'));
    struct policy *policy = parse(SLICE(""), &text, NULL);
    PROPERTY(policy && policy->allow_count == 1 && policy_names_destination(policy, destination));
    PROPERTY(!policy_decide(policy, request).refusal);
    policy_free(policy);
}

static void check_suggestion(const struct policy *policy, const struct request *request)
{
    struct buffer suggestion = {0};
    struct buffer flag = {0};
    policy_suggest(policy, request, 0, &suggestion);
    struct slice text = buffer_slice(&suggestion);
    suggestion_write_flag(text, &flag);
    if (slice_starts_with(text, SLICE("--preset "))) {
        PROPERTY(slice_starts_with(buffer_slice(&flag), SLICE("--preset ")));
        check_suggested_preset(slice_drop(text, strlen("--preset ")), request);
    } else if (text.length) {
        PROPERTY(slice_starts_with(buffer_slice(&flag), SLICE("--allow ")));
        check_suggested_rule(text, request);
    }
    buffer_free(&flag);
    buffer_free(&suggestion);
}

/* What the proxy asks before it has the request must not shut out one that may go. */
static void check_allowed(const struct policy *policy, const struct request *request)
{
    const struct destination *destination = request->destination;
    PROPERTY(destination && policy_names_destination(policy, destination));
    /* And the connector must give the connection to the process that sends the request. */
    struct destination asked = *destination;
    if (!decision_is_final(policy_decide_tunnel(policy, destination, SCHEME_TCP)))
        asked.scheme = SCHEME_TCP;
    else if (asked.scheme == SCHEME_HTTPS &&
             !decision_is_final(policy_decide_tunnel(policy, destination, SCHEME_TLS)))
        asked.scheme = SCHEME_TLS;
    bool is_brokered = policy_decide(policy, request).bound && !scheme_is_tunnel(asked.scheme);
    PROPERTY(policy_reach(policy, &asked) == (is_brokered ? REACH_BROKER : REACH_PROXY));
    PROPERTY(upstream_proxy_carries(policy, destination) || !policy->upstream_proxy ||
             policy->upstream_proxy->direct_count > 0);

    const struct slice *names = NULL;
    for (size_t i = graphql_policy_mutations(policy, destination, &names); i-- > 0;)
        PROPERTY(graphql_is_name(names[i]));
}

/* A body or an overriding header never gains anything. */
static void check_stricter(const struct policy *policy, const struct request *request)
{
    struct decision plain = policy_decide(policy, request);
    struct request variants[] = {*request, *request};
    variants[0].has_body = true;
    variants[1].has_override = true;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        struct decision decision = policy_decide(policy, &variants[i]);
        PROPERTY(decision.refusal || !plain.refusal);
        PROPERTY(decision_is_final(decision) || !decision_is_final(plain));
        PROPERTY(!(decision.usable & ~plain.usable));
    }
}

/* Learning lifts only the lack of an allowing rule, and sends no secret anywhere new. */
static void check_learning(const struct policy *policy, const struct request *request)
{
    if (policy->upstream_proxy)
        return;
    struct policy learning = *policy;
    learning.is_learning = true;
    struct decision plain = policy_decide(policy, request);
    struct decision decision = policy_decide(&learning, request);
    PROPERTY(decision.refusal == plain.refusal || plain.refusal == REFUSAL_NOT_ALLOWED);
    PROPERTY(!(decision.usable & ~plain.usable));
    PROPERTY(!decision.is_learned || !scheme_is_tunnel(request->destination->scheme));
}

static void check_library_allowed(const struct keyhole_decision *decision,
                                  const struct url_answer *answer)
{
    const struct destination *destination = &answer->url.destination;
    PROPERTY(!answer->decision.refusal && !keyhole_decision_reason(decision));
    PROPERTY(slice_is(answer->decision.rule, keyhole_decision_rule(decision)));
    PROPERTY(strcmp(keyhole_decision_scheme(decision), scheme_name(destination->scheme)) == 0);
    PROPERTY(strcmp(keyhole_decision_host(decision), destination->host) == 0);
    PROPERTY(keyhole_decision_port(decision) == destination->port);
    PROPERTY(slice_is(answer->request.target, keyhole_decision_target(decision)));
    PROPERTY(keyhole_decision_permits_address(decision, "1.1.1.1", false));
    PROPERTY(keyhole_decision_permits_address(decision, "10.2.0.7", false) ==
             keyhole_decision_permits_address(decision, "::ffff:10.2.0.7", false));
}

static bool may_inspect(const struct policy *policy, const struct destination *destination)
{
    bool may = policy->graphql || (destination && session_target_at(policy->targets, destination));
    for (enum protocol protocol = 0; destination && protocol < PROTOCOL_COUNT; protocol++)
        may |= services_on_host(policy, protocol, destination);
    return may;
}

/* The library may refuse more, as it is shown no body and no session. */
static void check_library(const struct policy *policy, const struct keyhole_decision *decision,
                          const struct url_answer *answer)
{
    bool inspects = may_inspect(policy, answer->request.destination);
    PROPERTY(!keyhole_decision_permits_address(decision, "169.254.169.254", false));
    PROPERTY(keyhole_decision_asks(decision) == decision_asks(answer->decision) || inspects);
    if (keyhole_decision_allows(decision)) {
        check_library_allowed(decision, answer);
        return;
    }
    PROPERTY(answer->decision.refusal || inspects);
    PROPERTY(keyhole_decision_reason(decision) && !keyhole_decision_host(decision));
    PROPERTY(!keyhole_decision_permits_address(decision, "1.1.1.1", false));
}

static void ask(const struct keyhole_policy *library, const struct policy *policy,
                struct slice line)
{
    struct slice method;
    struct slice url;
    if (!slice_cut(line, ' ', &method, &url))
        return;
    char *name = format_string("%.*s", SLICE_PRINT(method));
    struct keyhole_decision *decision = keyhole_decide(library, name, url.data, url.length, 0);
    struct url_answer answer = {.decision.refusal = REFUSAL_MALFORMED};
    if (slice_is_http_token(slice_of(name)))
        policy_decide_url(policy, url, (struct request){.method = slice_of(name)}, &answer);

    check_library(policy, decision, &answer);
    if (answer.request.destination) {
        check_stricter(policy, &answer.request);
        check_learning(policy, &answer.request);
    }
    if (!decision_is_final(answer.decision))
        check_allowed(policy, &answer.request);
    else if (answer.decision.refusal == REFUSAL_NOT_ALLOWED)
        check_suggestion(policy, &answer.request);
    buffer_free(&answer.target);
    keyhole_decision_free(decision);
    free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    char message[32] = "";
    struct keyhole_policy *library =
        keyhole_policy_parse("fuzz.yaml", text.data, text.length, message, sizeof message);
    struct policy *policy = parse(text, NULL, NULL);
    PROPERTY(!library == !policy && (library || message[0]));

    struct slice line;
    while (policy && slice_next(&text, '\n', &line) && slice_starts_with(line, SLICE("#")))
        ask(library, policy, slice_drop(line, 1));
    policy_free(policy);
    keyhole_policy_free(library);
    return 0;
}
