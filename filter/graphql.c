/* Inspects the body at a graphql_read_only endpoint: only queries and listed mutations pass. */
#include "policy/graphql.h"
#include "filter/hold.h"
#include "filter/operation.h"
#include "lib/http/json_text.h"
#include "policy/graphql_policy.h"

enum {
    /* Room for a pull request whose description is as long as GitHub allows, all of it escaped. */
    BODY_LIMIT = 512 * 1024,
    QUOTE_LIMIT = 80,
};

static bool deny(struct exchange *exchange, const char *cause)
{
    return exchange_refuse(exchange, REFUSAL_DENIED, "this GraphQL endpoint is read-only, and %s",
                           cause);
}

static bool check_form(struct exchange *exchange, const struct http_head *head)
{
    if (!slice_is(head->method, "POST") || slice_has(head->target, '?'))
        return deny(exchange, "takes only a POST with no parameters in its URL");
    return declares_plain_json(&head->fields, SLICE("application/json")) ||
           deny(exchange, "takes only application/json, uncompressed and in UTF-8");
}

/*
 * Any other member might name a stored document, or be "query" to a server that ignores case.
 * Parsers differ on which of two members with one name counts (RFC 8259 section 4).
 */
static bool find_document(struct slice body, struct buffer *document)
{
    static const char *const names[] = {"query", "variables", "operationName"};
    struct slice values[COUNT_OF(names)] = {0};
    struct slice rest = json_text_check(body, JSON_STRINGS_VALID);
    struct buffer name = {0};
    bool ok = slice_starts_with(rest, SLICE("{"));
    for (struct json_item member; ok && json_text_next(&rest, &member);) {
        ok = json_text_decode(member.name, &name);
        size_t index = 0;
        while (index < COUNT_OF(names) && !slice_is(buffer_slice(&name), names[index]))
            index++;
        ok = ok && index < COUNT_OF(names) && values[index].length == 0;
        if (ok)
            values[index] = member.value;
    }
    buffer_free(&name);
    return ok && json_text_decode(values[0], document);
}

static bool check_document(struct exchange *exchange, struct slice document)
{
    static const char *const causes[] = {
        [GRAPHQL_UNREADABLE] = "check its syntax, and pass text that holds quotes in variables",
        [GRAPHQL_SUBSCRIPTION] = "this is a subscription",
        [GRAPHQL_HIDDEN_MUTATION] = "a fragment hides which mutation this is",
    };
    const struct slice *permitted;
    size_t count = graphql_policy_mutations(exchange->policy, &exchange->destination, &permitted);
    struct graphql_finding finding = graphql_judge(document, permitted, count);
    if (finding.verdict == GRAPHQL_MUTATION)
        return exchange_refuse(
            exchange, REFUSAL_DENIED,
            "this GraphQL endpoint is read-only, and graphql_mutations does not list %.*s",
            SLICE_PRINT(slice_take(finding.mutation, QUOTE_LIMIT)));
    return finding.verdict == GRAPHQL_PERMITTED || deny(exchange, causes[finding.verdict]);
}

static bool check_body(struct exchange *exchange, struct slice body)
{
    struct buffer document = {0};
    bool permitted = find_document(body, &document)
                         ? check_document(exchange, buffer_slice(&document))
                         : deny(exchange, "takes only one JSON object, with a query and at most "
                                          "variables and an operationName");
    buffer_free(&document);
    if (permitted)
        exchange->record.rule = exchange->decision.rule;
    return permitted;
}

static bool inspect(struct exchange *exchange, struct http_head *head)
{
    struct decision match = graphql_policy_match(exchange->policy, &exchange->request);
    if (match.refusal == REFUSAL_NOT_ALLOWED)
        return true;
    if (match.refusal != REFUSAL_DENIED)
        return exchange_survives(exchange, failure_of(match.refusal, match.detail));
    exchange->record.rule = match.rule;
    return check_form(exchange, head) && hold_whole_body(exchange, head, BODY_LIMIT) &&
           check_body(exchange, hold_body(exchange));
}

const struct filter graphql_filter = {.head = inspect};
