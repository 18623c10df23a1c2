/*
 * Inspects the body at a graphql_read_only endpoint, where only queries and permitted mutations
 * pass. At any other, it tells them apart only for the operator.
 */
#include <sodium.h>

#include "filter/github.h"
#include "filter/hold.h"
#include "filter/operation.h"
#include "lib/base/encoding.h"
#include "lib/http/json_text.h"
#include "policy/graphql.h"
#include "policy/graphql_policy.h"

enum {
    /* Room for a pull request whose description is as long as GitHub allows, all of it escaped. */
    BODY_LIMIT = 512 * 1024,
    QUOTE_LIMIT = 80,
};

struct inspection {
    struct exchange *exchange;
    struct slice variables;
    struct github_targets targets;
    const char *flaw; /* of a mutation that github-write might have permitted */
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
static bool find_document(struct slice body, struct buffer *document, struct slice *variables)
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
    *variables = values[1];
    return ok && json_text_decode(values[0], document);
}

static bool note_mutation(void *exchange, struct slice name, struct slice arguments)
{
    (void)arguments;
    operation_note(exchange, (struct operation){OPERATION_MUTATION, .name = name});
    return true;
}

/* What the user has listed is permitted wherever it acts. */
static bool permits_mutation(void *context, struct slice name, struct slice arguments)
{
    struct inspection *inspection = context;
    struct exchange *exchange = inspection->exchange;
    note_mutation(exchange, name, arguments);
    const struct slice *listed;
    for (size_t i = graphql_policy_mutations(exchange->policy, &exchange->destination, &listed);
         i-- > 0;) {
        if (slice_equal(listed[i], name))
            return true;
    }
    if (!github_permits_mutation(exchange->policy, &exchange->destination, name))
        return false;
    inspection->flaw =
        github_find_targets(name, arguments, inspection->variables, &inspection->targets);
    return !inspection->flaw;
}

static bool check_document(struct exchange *exchange, struct slice document, struct slice variables)
{
    static const char *const causes[] = {
        [GRAPHQL_UNREADABLE] = "check its syntax, and pass text that holds quotes in variables",
        [GRAPHQL_SUBSCRIPTION] = "this is a subscription",
        [GRAPHQL_HIDDEN_MUTATION] = "a fragment hides which mutation this is",
    };
    struct inspection inspection = {exchange, .variables = variables};
    buffer_clear(&exchange->operations); /* It is read a second time after a lookup. */
    struct graphql_finding finding = graphql_judge(document, permits_mutation, &inspection);
    if (inspection.flaw)
        return exchange_refuse(exchange, REFUSAL_DENIED,
                               "github-write does not permit this %.*s: %s",
                               SLICE_PRINT(finding.mutation), inspection.flaw);
    if (finding.verdict == GRAPHQL_MUTATION)
        return exchange_refuse(
            exchange, REFUSAL_DENIED,
            "this GraphQL endpoint is read-only, and graphql_mutations does not list %.*s",
            SLICE_PRINT(slice_take(finding.mutation, QUOTE_LIMIT)));
    if (finding.verdict != GRAPHQL_PERMITTED)
        return deny(exchange, causes[finding.verdict]);
    return inspection.targets.count == 0 || github_check_targets(exchange, &inspection.targets);
}

static bool check_body(struct exchange *exchange, struct slice body)
{
    SCOPED(buffer_free) struct buffer document = {0};
    struct slice variables;
    bool permitted = find_document(body, &document, &variables)
                         ? check_document(exchange, buffer_slice(&document), variables)
                         : deny(exchange, "takes only one JSON object, with a query and at most "
                                          "variables and an operationName");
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

static bool is_named_graphql(struct slice target)
{
    struct slice last = {0};
    for (struct slice rest = without_trailing_slashes(slice_before(target, '?')); rest.length;)
        last = next_segment(&rest);
    return slice_equal_fold(slice_before(last, '.'), SLICE("graphql"));
}

/* A request that cannot be read gets a name that no other has. */
static void note_unreadable(struct exchange *exchange)
{
    struct slice body = hold_body(exchange);
    uint8_t digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)body.data, body.length, NULL, 0);
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_append(&name, SLICE("unread "));
    encode_hex(&name, slice_bytes(digest, sizeof digest));
    operation_note(exchange, (struct operation){OPERATION_GRAPHQL, .name = buffer_slice(&name)});
}

/*
 * An approval for the run covers requests with the same operations. Only what is surely a query is
 * noted as one, so no way of sending a mutation shares a query's approval.
 */
static bool note_for_approval(struct exchange *exchange, struct http_head *head)
{
    if (!exchange_needs_approval(exchange) || !head || !head->has_body ||
        exchange->is_body_opaque ||
        graphql_policy_match(exchange->policy, &exchange->request).refusal == REFUSAL_DENIED)
        return true;
    if (!hold_for_approval(exchange, head))
        return false;
    SCOPED(buffer_free) struct buffer document = {0};
    struct slice variables;
    size_t noted = buffer_length(&exchange->operations);
    if (declares_plain_json(&head->fields, SLICE("application/json")) &&
        find_document(hold_body(exchange), &document, &variables) &&
        graphql_judge(buffer_slice(&document), note_mutation, exchange).verdict ==
            GRAPHQL_PERMITTED) {
        if (buffer_length(&exchange->operations) == noted)
            operation_note(exchange, (struct operation){OPERATION_GRAPHQL, .name = SLICE("query")});
    } else if (buffer_length(&exchange->operations) > noted || is_named_graphql(head->target)) {
        note_unreadable(exchange);
    }
    return true;
}

const struct filter graphql_approval_filter = {.head = note_for_approval};
