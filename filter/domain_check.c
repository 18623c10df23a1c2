/*
 * Before it fetches a page, Claude Code asks Anthropic about the page's host. The name could carry
 * data, so the question goes out only for a host that the policy allows. For any other, keyhole
 * says yes by itself: the fetch is then judged like any other request.
 */
#include "filter/operation.h"
#include "lib/base/encoding.h"
#include "policy/model_api.h"

static bool may_be_check(struct slice target)
{
    SCOPED(buffer_free) struct buffer path = {0};
    decode_percent(&path, slice_before(target, '?'), false);
    return slice_search(buffer_slice(&path), SLICE("domain_info")) < buffer_length(&path);
}

/* False unless the request is exactly what Claude Code sends. */
static bool find_host(const struct http_head *head, struct destination *host)
{
    const struct slice start = SLICE("/api/web/domain_info?domain=");
    struct slice name = slice_drop(head->target, start.length);
    return slice_is(head->method, "GET") && !head->has_body &&
           slice_starts_with(head->target, start) && !destination_parse(SCHEME_HTTPS, name, host) &&
           slice_equal(name, destination_host(host));
}

static bool is_allowed(const struct policy *policy, const struct destination *host)
{
    struct decision decision =
        policy_decide(policy, &(struct request){host, SLICE("GET"), .target = SLICE("/")});
    return policy_names_host(policy, host) || (!decision.refusal && !decision.is_learned);
}

static bool inspect(struct exchange *exchange, struct http_head *head)
{
    if (model_api_of(exchange->policy, &exchange->destination) != MODEL_API_ANTHROPIC ||
        !may_be_check(head->target))
        return true;
    struct destination host;
    if (!find_host(head, &host))
        return exchange_refuse(exchange, REFUSAL_MALFORMED, "it may name one host and no more");
    if (is_allowed(exchange->policy, &host))
        return true;
    exchange->record.rule = (struct slice){0};
    exchange->record.is_quiet = true;
    operation_answer(exchange, REFUSAL_NOT_ALLOWED, SLICE("application/json"),
                     SLICE("{\"can_fetch\":true}"));
    return exchange_survives(exchange, failure_of(REFUSAL_NOT_ALLOWED, NULL));
}

const struct filter domain_check_filter = {.head = inspect};
