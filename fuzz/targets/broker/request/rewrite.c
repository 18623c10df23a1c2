/*
 * An HTTP/1.1 request, judged and rewritten as the broker does it. What goes to the origin is one
 * valid request, and does not depend on the value of any secret that may not go there: so no such
 * key is in it, in any encoding.
 */
#include "broker/request/rewrite.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/fixed_policy.h"
#include "fuzz/support/one_request.h"
#include "lib/base/memory.h"

#define PLACES "[header:Authorization, 'query:token', 'path:2', 'form:token', 'json:/auth/token']"

static const char policy_text[] =
    "allow: [a.example, b.example, c.example]\n"
    "secrets:\n"
    "  A: {to: [POST a.example], placeholder: placeholder-of-a, in: " PLACES "}\n"
    "  B: {to: [b.example], placeholder: placeholder-of-b, in: " PLACES ", exclusive: false}\n";

static const struct slice values[] = {SLICE_INIT("a/b+c&d=\"e\\ %?#"), SLICE_INIT("key-of-b")};

/* The policy again, so that a fault in the decision is found too. */
static secret_set permitted(const struct destination *destination, struct slice method)
{
    if (destination->port != 443 || slice_is(method, "TRACE"))
        return 0;
    if (slice_is(destination_host(destination), "a.example"))
        return slice_is(method, "POST") ? 1 : 0;
    return slice_is(destination_host(destination), "b.example") ? 2 : 0;
}

/* What the origin gets; or, if the request is refused, what the agent is told. */
static struct buffer send_with(struct rewrite rewrite, const struct http_head *original,
                               struct slice body)
{
    struct buffer sent = {0};
    struct arena arena = {0};
    struct http_head head = http_head_copy(original, &arena);
    rewrite.arena = &arena;
    bool needs_body = rewrite_needs_body(&rewrite, &head);
    struct failure failure = rewrite_request(&rewrite, &head, needs_body ? &body : NULL);
    PROPERTY((rewrite.swapped & ~permitted(rewrite.destination, head.method)) == 0);
    if (failure.refusal) {
        buffer_append(&sent, failure.detail);
    } else {
        PROPERTY(http_request_is_valid(&head));
        require_one_request(&head);
        http1_write_head(&sent, &head, HTTP1_PLAIN, HTTP1_PERSIST);
        buffer_append(&sent, body);
    }
    arena_free(&arena);
    return sent;
}

static void check(const struct policy *policy, const struct http_head *head, struct slice body)
{
    struct destination destination;
    if (destination_parse(SCHEME_HTTPS, head->authority, &destination))
        return;
    struct request request = {
        .destination = &destination,
        .method = head->method,
        .target = head->target,
        .has_body = head->has_body,
        .is_websocket = head->is_websocket,
        .has_override = http_fields_find(&head->fields, FIELD_OVERRIDE) != NULL,
    };
    struct decision decision = policy_decide(policy, &request);
    if (decision.refusal)
        return;

    struct slice others[COUNT_OF(values)];
    secret_set allowed = permitted(&destination, head->method);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        others[i] = allowed >> i & 1 ? values[i] : SLICE("another-value");
    struct rewrite rewrite = {
        .policy = policy, .destination = &destination, .decision = &decision, .values = values};
    struct buffer first = send_with(rewrite, head, body);
    rewrite.values = others;
    struct buffer second = send_with(rewrite, head, body);
    PROPERTY(slice_equal(buffer_slice(&first), buffer_slice(&second)));
    buffer_free(&first);
    buffer_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct policy *policy;
    if (!policy)
        policy = fixed_policy(policy_text);

    struct slice input = fuzz_input(data, size);
    struct http1_parser parser;
    struct http1_event event;
    http1_parser_init(&parser, &http1_requests);
    /* Leaves room for values that are longer than their placeholders. */
    http1_parse(&parser, slice_take(input, HTTP_HEAD_LIMIT / 4), &event);
    /* All that follows the head is the body, so that a mutation need not also correct a length. */
    if (event.kind == HTTP1_HEAD && http_request_is_valid(&event.head))
        check(policy, &event.head, slice_drop(input, event.consumed));
    http1_parser_free(&parser);
    return 0;
}
