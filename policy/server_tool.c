#include "policy/server_tool.h"

#include "lib/base/memory.h"
#include "policy/graphql_policy.h"
#include "policy/inquiry.h"
#include "policy/limit.h"

/* These run at the vendor, and open no URL that the agent can choose. */
static const char *const defaults[] = {
    "advisor",
    "code_execution",
    "code_interpreter",
    "file_search",
    "google_maps",
    "google_search",
    "hosted_shell",
    "google_search_retrieval",
    "image_generation",
    "tool_search",
    "tool_search_tool_bm25",
    "tool_search_tool_regex",
    "web_search_cached",
    "programmatic_tool_calling",
};

static const char *const hiding[] = {
    SERVER_TOOL_OPAQUE_BODY, SERVER_TOOL_UNKNOWN_ENDPOINT, "agent", "batch_file", "stored_prompt",
};

static bool is_among(struct slice name, const char *const *names, size_t count)
{
    while (count && !slice_is(name, names[count - 1]))
        count--;
    return count > 0;
}

bool server_tool_hides_others(struct slice name)
{
    return is_among(name, hiding, COUNT_OF(hiding));
}

/* In a form, a 0 stands for any digit. */
static struct slice without_date(struct slice text, struct slice form)
{
    if (text.length <= form.length)
        return text;
    struct slice end = slice_drop(text, text.length - form.length);
    for (size_t i = 0; i < form.length; i++) {
        if (form.data[i] == '0' ? !ascii_is_digit(end.data[i]) : end.data[i] != form.data[i])
            return text;
    }
    return slice_take(text, text.length - form.length);
}

void server_tool_spell(struct slice spelling, struct buffer *name)
{
    static const char *const mcp[] = {"mcp_server", "mcp_servers", "mcpServers", "mcp_toolset"};
    spelling = without_date(without_date(spelling, SLICE("_00000000")), SLICE("_0000_00_00"));
    if (is_among(spelling, mcp, COUNT_OF(mcp)))
        spelling = SLICE("mcp");
    for (size_t i = 0; i < spelling.length; i++) {
        char c = spelling.data[i];
        if (c != ascii_lower(c) && i > 0 && spelling.data[i - 1] >= 'a')
            buffer_put_u8(name, '_');
        buffer_put_u8(name, (uint8_t)ascii_lower(c));
    }
}

/* Anthropic's web_search only searches. OpenAI's opens pages, and a gateway may lead to either. */
static bool is_default(const struct policy *policy, const struct request *request,
                       struct slice name)
{
    return is_among(name, defaults, COUNT_OF(defaults)) ||
           (slice_is(name, "web_search") &&
            model_api_of(policy, request->destination) == MODEL_API_ANTHROPIC);
}

static struct decision decide_by_rules(const struct policy *policy, const struct request *request,
                                       struct slice name)
{
    return operation_decide(policy, request,
                            (struct operation){.kind = OPERATION_SERVER_TOOL, .name = name});
}

struct decision server_tool_decide(const struct policy *policy, const struct request *request,
                                   struct operation tool)
{
    struct slice name = tool.name;
    struct decision decision = decide_by_rules(policy, request, name);
    /* Whoever denies a search means it with or without the cache. */
    if (!decision.rule.length && slice_is(name, "web_search_cached"))
        decision = decide_by_rules(policy, request, SLICE("web_search"));
    if (!decision.refusal && server_tool_hides_others(name) &&
        services_restrict(policy, PROTOCOL_MODEL, request->destination))
        return (struct decision){REFUSAL_DENIED,
                                 .detail =
                                     "it could hide a tool that server_tools denies or asks about"};
    if (decision.rule.length)
        return decision;
    if (tool.is_harmless || is_default(policy, request, name))
        return (struct decision){0};
    if (operation_name_is_valid(name) && learning_covers(policy, request->destination, 0) &&
        !services_on_host(policy, PROTOCOL_MODEL, request->destination))
        return (struct decision){.is_learned = true};
    return decision;
}

bool server_tools_may_fetch(const struct policy *policy, const struct request *request)
{
    static const char *const fetching[] = {
        "container_network", "file_url",           "mcp",
        "stored_container",  "url_context",        "web_fetch",
        "web_search",        "web_search_preview", "webhook",
    };
    for (size_t i = 0; i < COUNT_OF(fetching) + COUNT_OF(hiding); i++) {
        struct slice name =
            slice_of(i < COUNT_OF(hiding) ? hiding[i] : fetching[i - COUNT_OF(hiding)]);
        if (!decide_by_rules(policy, request, name).refusal && !is_default(policy, request, name))
            return true;
    }
    return false;
}

static bool is_inspected(const struct policy *policy, const struct request *request)
{
    return model_api_of(policy, request->destination) ||
           services_on_host(policy, PROTOCOL_GIT, request->destination) ||
           services_on_host(policy, PROTOCOL_MCP, request->destination) ||
           graphql_policy_match(policy, request).refusal != REFUSAL_NOT_ALLOWED;
}

bool server_tool_may_contact(const struct policy *policy, struct slice url, bool is_post)
{
    struct url_answer answer = {0};
    struct request request = {.method = is_post ? SLICE("POST") : SLICE("GET"),
                              .has_body = is_post};
    policy_decide_url(policy, url, request, &answer);
    /* Some parsers take what follows an @ for the host, even in a query or a fragment. */
    bool is_ambiguous = slice_has(url, '@') && !slice_starts_with(answer.url.target, SLICE("/"));
    /* In a body or a query, the vendor could bring a key or an operation that we would refuse. */
    bool carries_more = is_post || slice_has(url, '?');
    bool may =
        !answer.decision.refusal && !answer.decision.is_learned &&
        !scheme_is_tunnel(answer.url.destination.scheme) && !is_ambiguous &&
        !(carries_more && (answer.decision.bound || is_inspected(policy, &answer.request))) &&
        !(policy->limits && limits_match(policy->limits, &answer.request));
    buffer_free(&answer.target);
    return may;
}
