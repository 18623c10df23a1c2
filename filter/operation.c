#include "filter/operation.h"

#include "filter/github.h"
#include "lib/base/encoding.h"
#include "policy/server_tool.h"

const struct service_match *operation_services(struct exchange *exchange, enum protocol protocol)
{
    if (exchange->protocol != protocol)
        exchange->services =
            services_match(exchange->policy, protocol, exchange->request, &exchange->arena);
    exchange->protocol = protocol;
    return exchange->services;
}

void operation_note(struct exchange *exchange, struct operation operation)
{
    struct buffer *noted = &exchange->operations;
    if (buffer_length(noted) > OPERATIONS_LIMIT)
        return;
    /* Two names must never have one text, since an approval for the run goes by the text. */
    SCOPED(buffer_free) struct buffer escaped = {0};
    if (!operation_name_is_valid(operation.name) ||
        slice_starts_with(operation.name, SLICE("\""))) {
        buffer_put_u8(&escaped, '"');
        encode_percent(&escaped, slice_take(operation.name, OPERATIONS_LIMIT));
        buffer_put_u8(&escaped, '"');
        operation.name = buffer_slice(&escaped);
    }
    size_t start = buffer_length(noted);
    operation_write(operation, noted);
    buffer_put_u8(noted, '\n');
    /* A WebSocket has one record for all of its messages, which mostly repeat each other. */
    struct slice line = slice_drop(buffer_slice(noted), start);
    if (exchange->request.is_websocket &&
        (start > AUDIT_TEXT_LIMIT || slice_search(buffer_slice(noted), line) < start))
        buffer_truncate(noted, start);
    charge_set(&exchange->pace.operations, buffer_length(noted));
}

bool operation_permits(struct exchange *exchange, struct operation operation, struct buffer *reason)
{
    operation_note(exchange, operation);
    if (operation.kind == OPERATION_PUSH)
        operation.is_own = github_push_is_own(exchange, operation);
    struct decision decision =
        operation.kind == OPERATION_SERVER_TOOL
            ? server_tool_decide(exchange->policy, &exchange->request, operation)
            : operation_decide_at(
                  operation_services(exchange, operation_terms[operation.kind].protocol),
                  operation);
    if (decision_asks(decision)) {
        exchange->decision.lacks_allow =
            decision.lacks_allow ||
            (decision_asks(exchange->decision) && exchange->decision.lacks_allow);
        exchange->decision.refusal = decision.refusal;
        exchange->record.rule = exchange->decision.rule = decision.rule;
    }
    if (!decision_is_final(decision))
        return true;

    /* No rule would allow it, so the record must not say that one is lacking. */
    if (decision.refusal == REFUSAL_AMBIGUOUS_PATH) {
        buffer_append(reason, slice_of(decision.detail));
        return false;
    }
    exchange->record.rule = decision.rule;
    if (decision.rule.length) {
        buffer_printf(reason, "a deny rule covers %.*s", SLICE_PRINT(decision.rule));
    } else if (operation_name_is_valid(operation.name)) {
        buffer_printf(reason, "no rule under %s allows ",
                      protocol_keys[operation_terms[operation.kind].protocol]);
        operation_write(operation, reason);
        if (operation.kind == OPERATION_PUSH)
            github_advise_on_push(exchange, operation.name, reason);
    } else {
        buffer_append(reason, SLICE("a name in it is too long, or is not plain text"));
    }
    return false;
}

bool operation_check(struct exchange *exchange, struct operation operation)
{
    SCOPED(buffer_free) struct buffer reason = {0};
    return operation_permits(exchange, operation, &reason) ||
           exchange_refuse(exchange, REFUSAL_DENIED, "%s", buffer_string(&reason));
}

/* Servers in the CGI tradition read an underscore as a hyphen. */
bool is_content_field(struct slice name, struct slice suffix)
{
    struct slice start = slice_take(name, SLICE("content-").length);
    return (slice_equal_fold(start, SLICE("content-")) ||
            slice_equal_fold(start, SLICE("content_"))) &&
           slice_equal_fold(slice_drop(name, start.length), suffix);
}

bool declares_coding(const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (is_content_field(fields->items[i].name, SLICE("encoding")))
            return true;
    }
    return false;
}

static bool is_in_utf8(struct slice content_type, struct slice media_type)
{
    struct slice type;
    struct slice parameter;
    slice_cut(content_type, ';', &type, &parameter);
    return slice_equal_fold(slice_trim(type), media_type) &&
           (!parameter.length || slice_equal_fold(slice_trim(parameter), SLICE("charset=utf-8")));
}

bool declares_type(const struct http_fields *fields, struct slice media_type)
{
    bool declared = false;
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (is_content_field(field->name, SLICE("type")) && !is_in_utf8(field->value, media_type))
            return false;
        declared |= slice_equal_fold(field->name, SLICE("content-type"));
    }
    return declared;
}

bool declares_plain_json(const struct http_fields *fields, struct slice media_type)
{
    return declares_type(fields, media_type) && !declares_coding(fields);
}

bool declares_plain_text(const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        struct http_field field = fields->items[i];
        if (is_content_field(field.name, SLICE("encoding"))
                ? !slice_equal_fold(field.value, SLICE("identity"))
                : is_content_field(field.name, SLICE("type")) &&
                      http_names_strange_charset(field.value))
            return false;
    }
    return true;
}

void operation_answer(struct exchange *exchange, enum refusal refusal, struct slice media_type,
                      struct slice body)
{
    if (exchange_has_replied(exchange))
        return;
    exchange->is_answered = true;
    exchange->record.status = refusal ? 0 : 200;
    struct http_field fields[] = {
        http_field_make(SLICE("Content-Type"), media_type),
        http_field_make(SLICE("Cache-Control"), SLICE("no-store")),
        http_field_make(SLICE("Keyhole-Reason"), slice_of(refusal_code(refusal))),
    };
    struct http_head head = {.status = 200,
                             .fields = {fields, COUNT_OF(fields) - !refusal},
                             .has_body = body.length > 0,
                             .length = body.length};
    http_send_head(&exchange->client, &head);
    http_send_data(&exchange->client, body);
    http_send_finish(&exchange->client, &(struct http_fields){0});
}
