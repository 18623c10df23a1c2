/*
 * Holds an exchange that an `ask` rule covers until the operator has answered. A request is read
 * whole first, or as far as it has operations, so the answer is about exactly what then goes.
 */
#include "filter/hold.h"
#include "filter/operation.h"
#include "filter/record.h"

#define NOBODY_TO_ASK "the operator cannot be asked"

enum {
    BACKLOG_LIMIT = 16 * 1024 * 1024, /* of approval requests that the supervisor has yet to read */
};

static struct failure failure_for(enum verdict verdict)
{
    switch (verdict) {
    case VERDICT_EXPIRED:
        return failure_of(REFUSAL_NOT_APPROVED, "nobody answered within ask_timeout");
    case VERDICT_QUEUE_FULL:
        return failure_of(REFUSAL_OVERLOADED, "too many requests wait for approval");
    case VERDICT_UNRECORDED:
        return failure_of(REFUSAL_AUDIT_FAILED, NULL);
    default:
        return failure_of(REFUSAL_NOT_APPROVED, "the operator said no");
    }
}

static void on_answer(struct approval_wait *wait, const struct approval_message *answer)
{
    struct exchange *exchange = CONTAINER_OF(wait, struct exchange, approval);
    if (!answer) {
        exchange_refuse(exchange, REFUSAL_NOT_APPROVED, NOBODY_TO_ASK);
        return;
    }
    exchange->record.approval = arena_copy(&exchange->arena, answer->id);
    if (answer->verdict != VERDICT_APPROVED) {
        hold_refuse(exchange, failure_for(answer->verdict));
    } else if (worker_audit_is_failing(exchange->worker)) {
        exchange_end(exchange, failure_for(VERDICT_UNRECORDED));
    } else {
        exchange->is_approved = true;
        chain_resume(exchange);
    }
}

/* The origin gets these two from the URL and the body, whatever the fields say. */
static void write_fields(const struct http_fields *fields, struct buffer *output)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->kind != FIELD_HOST && field->kind != FIELD_CONTENT_LENGTH)
            buffer_printf(output, "%.*s: %.*s\n", SLICE_PRINT(field->name),
                          SLICE_PRINT(field->value));
    }
}

static void write_url(const struct exchange *exchange, struct buffer *output)
{
    buffer_printf(output, "%s://", scheme_name(exchange->destination.scheme));
    destination_write_authority(&exchange->destination, output);
    /* RFC 9112 section 3.2.4: the URL of "OPTIONS *" has an empty path. */
    if (!slice_is(exchange->request.target, "*"))
        buffer_append(output, exchange->request.target);
}

static void ask(struct exchange *exchange, const struct http_head *head)
{
    struct buffer url = {0};
    struct buffer headers = {0};
    struct buffer trailers = {0};
    struct buffer secrets = {0};
    write_url(exchange, &url);
    struct approval_request request = {
        .sandbox = exchange->sandbox,
        .policy = exchange->policy->name,
        .rule = slice_take(exchange->decision.rule, AUDIT_TEXT_LIMIT),
        .method = SLICE("CONNECT"),
        .url = buffer_slice(&url),
        .has_override = exchange->request.has_override,
        .lacks_allow = exchange->decision.lacks_allow,
        .timeout = exchange->policy->timeouts.ask,
    };
    if (head) {
        write_fields(&head->fields, &headers);
        write_fields(hold_trailers(exchange), &trailers);
        record_name_secrets(exchange, exchange->wanted, &secrets);
        request.method = head->is_websocket ? SLICE("WEBSOCKET") : head->method;
        request.headers = buffer_slice(&headers);
        request.trailers = buffer_slice(&trailers);
        request.secrets = buffer_slice(&secrets);
        request.operations = buffer_slice(&exchange->operations);
        request.is_body_opaque = exchange->is_body_opaque;
        request.body = exchange->is_body_opaque ? SLICE("") : hold_body(exchange);
    }
    exchange->approval.answered = on_answer;
    ask_send(&exchange->worker->asker, &exchange->approval, request);
    buffer_free(&secrets);
    buffer_free(&trailers);
    buffer_free(&headers);
    buffer_free(&url);
}

static bool may_ask(struct exchange *exchange)
{
    const struct stream *stream = exchange->worker->asker.stream;
    const struct destination *destination = &exchange->destination;
    if (destination->address.family != ADDRESS_NONE &&
        !policy_permits_address(exchange->policy, destination, &destination->address, false))
        return exchange_refuse(exchange, REFUSAL_ADDRESS_BLOCKED, "%s", destination->host);
    if (buffer_length(&exchange->operations) > OPERATIONS_LIMIT)
        return exchange_refuse(exchange, REFUSAL_BODY_TOO_LARGE,
                               "it has too many operations to show to the operator");
    if (!stream)
        return exchange_refuse(exchange, REFUSAL_NOT_APPROVED, NOBODY_TO_ASK);
    return stream_backlog(stream) < BACKLOG_LIMIT ||
           exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many requests wait for approval");
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    if (!exchange_needs_approval(exchange))
        return true;
    if (head && !hold_for_approval(exchange, head))
        return false;
    if (may_ask(exchange))
        ask(exchange, head);
    return false;
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    if (ask_withdraw(&exchange->worker->asker, &exchange->approval) && !failure->refusal)
        failure->refusal = REFUSAL_NOT_APPROVED;
}

const struct filter approve_filter = {.head = on_head, .end = on_end};
