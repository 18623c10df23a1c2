#include "proxy/refusal.h"

#include <inttypes.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/unbound.h"

enum {
    SHOWN_PATH_LIMIT = 256,
    PHRASE_LIMIT = 350,  /* apt keeps 359 bytes of it */
    NOTICE_LIMIT = 1024, /* gRPC clients drop a reply with 8 KiB of fields */
};

static const char *const advice[REFUSAL_COUNT] = {
    [REFUSAL_AMBIGUOUS_PATH] = "Send the plain path, with no dot segments or override headers.",
    [REFUSAL_NOT_ALLOWED] = "The operator can add a rule to `allow` in the policy.",
    [REFUSAL_DENIED] = "The operator can change `deny` in the policy.",
    [REFUSAL_ADDRESS_BLOCKED] =
        "`upstream.private` can open a private range, but never a metadata one.",
    [REFUSAL_SECRET_NOT_BOUND] = "Send it without the placeholder, or ask the operator to bind it.",
    [REFUSAL_FOREIGN_CREDENTIAL] =
        "Use the placeholder, or ask the operator for `exclusive: false`.",
    [REFUSAL_CREDENTIAL_EXPIRED] = "Get a new token, or log in again.",
    [REFUSAL_LIMIT] = "The operator can change `limits` in the policy.",
    [REFUSAL_NOT_APPROVED] = "Only the operator can give it, with `keyhole approve`.",
    [REFUSAL_DNS_FAILED] = "The operator can name resolvers in `upstream.dns`.",
    [REFUSAL_ORIGIN_UNTRUSTED] = "The operator can add a CA with `upstream.ca_file`.",
    [REFUSAL_TIMEOUT] = "The operator can change `timeouts` in the policy.",
    [REFUSAL_BROKER_DOWN] = "It is being restarted; try again.",
    [REFUSAL_AUDIT_FAILED] = "The operator must make room for the log.",
    [REFUSAL_COUNTS_FAILED] = "The operator will find the cause in keyhole's own output.",
    [REFUSAL_TICKET_REQUIRED] = "Give one from `keyhole ticket issue` as the proxy password.",
    [REFUSAL_OVERLOADED] = "Try again with fewer requests at once.",
};

static void name_request(const struct destination *destination, const struct audit_record *record,
                         struct buffer *text)
{
    if (record->method.length == 0) {
        buffer_append(text, SLICE("the request"));
        return;
    }
    buffer_append(text, record->method);
    buffer_put_u8(text, ' ');
    if (destination->host_length) {
        buffer_printf(text, "%s://", scheme_name(destination->scheme));
        destination_write_authority(destination, text);
    } else if (record->path.length == 0) {
        buffer_append(text, SLICE("request"));
    }
    buffer_append(text, slice_take(record->path, SHOWN_PATH_LIMIT));
}

static bool is_private_literal(const struct destination *destination)
{
    return destination->address.family != ADDRESS_NONE &&
           address_classify(&destination->address) != ADDRESS_PUBLIC;
}

void refusal_explain(struct failure failure, const struct destination *destination,
                     const struct audit_record *record, bool is_in_sandbox, struct buffer *text)
{
    enum refusal refusal = failure.refusal;
    buffer_printf(text, "keyhole %s ",
                  refusal_blames_origin(refusal) ? "could not complete" : "refused");
    name_request(destination, record, text);
    buffer_printf(text, " (%s): ", refusal_code(refusal));
    /* An inspector says for itself which part of the policy is in the way. */
    if (refusal == REFUSAL_DENIED && failure.detail.length) {
        buffer_printf(text, "%.*s. Only the operator can change the policy.",
                      SLICE_PRINT(failure.detail));
        return;
    }
    buffer_append(text, slice_of(refusal_meaning(refusal)));
    if (failure.detail.length)
        buffer_printf(text, ": %.*s", SLICE_PRINT(failure.detail));
    else if (refusal == REFUSAL_DENIED && record->rule.length)
        buffer_printf(text, ": %.*s", SLICE_PRINT(record->rule));
    buffer_put_u8(text, '.');

    /* A running sandbox has no listener for a new port. */
    if (record->suggestion.length && is_in_sandbox && suggestion_is_rule(record->suggestion) &&
        destination->port == scheme_default_port(destination->scheme)) {
        buffer_append(
            text, SLICE(" The operator can allow it, outside the sandbox, with: keyhole allow "));
        encode_shell_word(text, record->suggestion);
    } else if (record->suggestion.length) {
        buffer_append(text, SLICE(" The operator can allow it with "));
        suggestion_write_flag(record->suggestion, text);
    } else if (record->unbound.length) {
        buffer_append(text, SLICE(" For the operator: "));
        unbound_write_advice(text, record->unbound, destination_host(destination),
                             destination->port, destination->scheme == SCHEME_HTTP);
        buffer_put_u8(text, '.');
    } else if (record->is_quiet) {
        buffer_append(text, SLICE(" It is telemetry, which the work does not need."));
    } else if (record->carried.length) {
        bool is_said = refusal == REFUSAL_SECRET_NOT_BOUND; /* by its meaning, above */
        buffer_printf(text, " %s %.*s. %s",
                      is_said ? "That secret is" : "It carries the placeholder of",
                      SLICE_PRINT(record->carried), advice[REFUSAL_SECRET_NOT_BOUND]);
    } else if (refusal == REFUSAL_NOT_ALLOWED && is_private_literal(destination)) {
        buffer_printf(text, " A rule alone would not do. %s", advice[REFUSAL_ADDRESS_BLOCKED]);
    } else if (advice[refusal]) {
        buffer_printf(text, " %s", advice[refusal]);
    }
    if (record->suggestion.length && host_is_localhost(destination_host(destination)))
        buffer_append(text, SLICE(" (warning: that " HOST_PORT_WARNING ")"));
}

/* By how User-Agent starts. */
static const struct {
    struct slice product;
    enum refusal_form form;
} products[] = {
    {SLICE_INIT("git/"), FORM_TEXT},
    {SLICE_INIT("GitHub CLI"), FORM_JSON},
    {SLICE_INIT("codex"), FORM_CODEX},
    {SLICE_INIT("npm/"), FORM_NPM},
    {SLICE_INIT("pnpm/"), FORM_NPM},
    {SLICE_INIT("yarn/"), FORM_NPM},
    {SLICE_INIT("Java"), FORM_PHRASE},
    {SLICE_INIT("Apache-Maven/"), FORM_PHRASE},
    {SLICE_INIT("Gradle/"), FORM_PHRASE},
    {SLICE_INIT("Debian APT"), FORM_PHRASE},
    {SLICE_INIT("Python-urllib/"), FORM_PHRASE},
    {SLICE_INIT("pip/"), FORM_PHRASE},
};

static struct slice field_value(const struct http_head *head, struct slice name)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        if (slice_equal_fold(head->fields.items[i].name, name))
            return head->fields.items[i].value;
    }
    return (struct slice){0};
}

static bool begins(struct slice value, struct slice prefix)
{
    return slice_equal_fold(slice_take(value, prefix.length), prefix);
}

static bool names_json(struct slice media_types)
{
    return slice_search(media_types, SLICE("json")) < media_types.length;
}

static enum refusal_form choose_aws_form(struct slice type)
{
    if (begins(type, SLICE("application/x-amz-json")))
        return FORM_AWS_JSON;
    return begins(type, SLICE("application/x-www-form-urlencoded")) ? FORM_AWS_QUERY
                                                                    : FORM_AWS_REST;
}

enum refusal_form refusal_choose_form(const struct http_head *request)
{
    struct slice agent = field_value(request, SLICE("User-Agent"));
    struct slice type = field_value(request, SLICE("Content-Type"));
    /* POST alone: to a CONNECT, this form's 200 would say that the tunnel is open. */
    if (slice_is(request->method, "POST") && begins(type, SLICE("application/grpc")))
        return FORM_GRPC;
    if (begins(agent, SLICE("aws-")) || begins(agent, SLICE("Boto")))
        return choose_aws_form(type);
    /* From an index or a download, cargo shows the body as it is. */
    if (begins(agent, SLICE("cargo")))
        return slice_starts_with(request->target, SLICE("/api/")) ? FORM_CARGO : FORM_TEXT;
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        if (begins(agent, products[i].product))
            return products[i].form;
    }
    if (names_json(field_value(request, SLICE("Accept"))) ||
        (names_json(type) && !begins(agent, SLICE("curl/"))))
        return FORM_JSON;
    return FORM_TEXT;
}

/* RFC 9110 section 5.5 and RFC 9112 section 4, without the bytes that clients decode differently.
 */
static void encode_for_head(struct buffer *output, struct slice text, size_t limit)
{
    text = slice_trim(slice_take(text, limit));
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        buffer_put_u8(output, byte >= ' ' && byte <= '~' ? byte : '?');
    }
}

static void encode_xml_text(struct buffer *output, struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte == '<' || byte == '>' || byte == '&')
            buffer_printf(output, "&#%u;", byte);
        else
            buffer_put_u8(output, byte >= ' ' && byte <= '~' ? byte : '?');
    }
}

static void add_field(struct refusal_reply *reply, const char *name, struct slice value)
{
    REQUIRE(reply->head.fields.count < COUNT_OF(reply->fields));
    reply->fields[reply->head.fields.count++] = http_field_make(slice_of(name), value);
}

static void write_text(struct refusal_reply *reply, struct slice message)
{
    add_field(reply, "Content-Type", SLICE("text/plain; charset=utf-8"));
    buffer_append(&reply->body, message);
    buffer_put_u8(&reply->body, '\n');
}

static void write_json(struct refusal_reply *reply, enum refusal_form form, const char *code,
                       struct slice message)
{
    SCOPED(buffer_free) struct buffer quoted = {0};
    encode_json_string(&quoted, message);
    const char *string = buffer_string(&quoted);
    struct buffer *body = &reply->body;
    if (form == FORM_NPM)
        buffer_printf(body, "{\"error\":%s}\n", string);
    else if (form == FORM_CARGO)
        buffer_printf(body, "{\"errors\":[{\"detail\":%s}]}\n", string);
    else if (form == FORM_AWS_JSON)
        buffer_printf(body, "{\"__type\":\"%s\",\"message\":%s}\n", code, string);
    else
        buffer_printf(body, "{\"message\":%s,\"error\":{\"type\":\"%s\",\"message\":%s}}\n", string,
                      code, string);
    add_field(reply, "Content-Type", SLICE("application/json"));
}

static void write_xml(struct refusal_reply *reply, bool is_wrapped, const char *code,
                      struct slice message)
{
    add_field(reply, "Content-Type", SLICE("application/xml"));
    buffer_printf(&reply->body, "%s<Error><Code>%s</Code><Message>",
                  is_wrapped ? "<ErrorResponse>" : "", code);
    encode_xml_text(&reply->body, message);
    buffer_printf(&reply->body, "</Message></Error>%s\n", is_wrapped ? "</ErrorResponse>" : "");
}

static struct slice grpc_status(unsigned http_status)
{
    switch (http_status) {
    case 403:
        return SLICE("7"); /* PERMISSION_DENIED */
    case 407:
        return SLICE("16"); /* UNAUTHENTICATED */
    case 429:
        return SLICE("8"); /* RESOURCE_EXHAUSTED */
    case 504:
        return SLICE("4"); /* DEADLINE_EXCEEDED */
    default:
        /* INVALID_ARGUMENT or UNAVAILABLE */
        return http_status < 500 ? SLICE("3") : SLICE("14");
    }
}

/* "Trailers-Only" in gRPC over HTTP/2. */
static void write_grpc(struct refusal_reply *reply, struct slice message)
{
    encode_percent(&reply->notice, slice_take(message, NOTICE_LIMIT));
    add_field(reply, "Content-Type", SLICE("application/grpc"));
    add_field(reply, "grpc-status", grpc_status(reply->head.status));
    add_field(reply, "grpc-message", buffer_slice(&reply->notice));
    reply->head.status = 200;
}

static void write_message(struct refusal_reply *reply, enum refusal_form form, const char *code,
                          struct slice message)
{
    switch (form) {
    case FORM_TEXT:
    case FORM_PHRASE:
        write_text(reply, message);
        break;
    case FORM_NPM:
        encode_for_head(&reply->notice, message, NOTICE_LIMIT);
        add_field(reply, "npm-notice", buffer_slice(&reply->notice));
        write_json(reply, form, code, message);
        break;
    case FORM_JSON:
    case FORM_CODEX:
    case FORM_CARGO:
    case FORM_AWS_JSON:
        write_json(reply, form, code, message);
        break;
    case FORM_AWS_REST:
    case FORM_AWS_QUERY:
        write_xml(reply, form == FORM_AWS_QUERY, code, message);
        break;
    case FORM_GRPC:
        write_grpc(reply, message);
        break;
    }
}

/*
 * Codex ignores X-Should-Retry, and sleeps through any Retry-After unless the error has this type.
 * It then prints the field in mid-sentence, and drops the message.
 */
static void write_usage_limit(struct refusal_reply *reply, struct slice message)
{
    struct slice clause =
        slice_take(message, message.length - slice_ends_with(message, SLICE(".")));
    encode_for_head(&reply->notice, clause, NOTICE_LIMIT);
    add_field(reply, "X-Codex-Promo-Message", buffer_slice(&reply->notice));
    write_json(reply, FORM_CODEX, "usage_limit_reached", message);
}

static bool retry_may_help(struct failure failure)
{
    enum refusal refusal = failure.refusal;
    if (refusal == REFUSAL_LIMIT)
        return failure_clears_soon(failure);
    return refusal_status(refusal) >= 500 && refusal != REFUSAL_ORIGIN_UNTRUSTED &&
           refusal != REFUSAL_SECRET_ECHOED && refusal != REFUSAL_CAPTURE_FAILED;
}

void refusal_reply_write(struct refusal_reply *reply, enum refusal_form form,
                         struct failure failure)
{
    const char *code = refusal_code(failure.refusal);
    *reply = (struct refusal_reply){0};
    reply->head.status = refusal_status(failure.refusal);
    reply->head.fields.items = reply->fields;

    /* RFC 9209 section 2. */
    buffer_printf(&reply->proxy_status, "keyhole; error=%s; details=\"%s\"",
                  refusal_proxy_error(failure.refusal), code);
    add_field(reply, "Keyhole-Reason", slice_of(code));
    add_field(reply, "Proxy-Status", buffer_slice(&reply->proxy_status));
    add_field(reply, "Cache-Control", SLICE("no-store"));
    if (failure.refusal == REFUSAL_TICKET_REQUIRED) /* RFC 9110 section 11.7.1 */
        add_field(reply, "Proxy-Authenticate", SLICE("Basic realm=\"keyhole\""));
    if (failure.refusal == REFUSAL_CREDENTIAL_EXPIRED) /* RFC 6750 section 3 */
        add_field(reply, "WWW-Authenticate", SLICE("Bearer error=\"invalid_token\""));
    if (failure.retry_after) { /* RFC 9110 section 10.2.3 */
        buffer_printf(&reply->retry_after, "%" PRIu32, failure.retry_after);
        add_field(reply, "Retry-After", buffer_slice(&reply->retry_after));
    }
    /* The model SDKs obey this. */
    if (!retry_may_help(failure))
        add_field(reply, "X-Should-Retry", SLICE("false"));

    /* Clients undo each form's escapes and print the result, so it is made printable first. */
    SCOPED(buffer_free) struct buffer message = {0};
    encode_printable(&message, failure.detail);
    if (form == FORM_CODEX && failure.refusal == REFUSAL_LIMIT && !retry_may_help(failure))
        write_usage_limit(reply, buffer_slice(&message));
    else
        write_message(reply, form, code, buffer_slice(&message));
    if (form == FORM_PHRASE)
        encode_for_head(&reply->phrase, buffer_slice(&message), PHRASE_LIMIT);
    else
        buffer_printf(&reply->phrase, "%s (keyhole: %s)", http_reason_phrase(reply->head.status),
                      code);

    reply->head.reason = buffer_slice(&reply->phrase);
    reply->head.length = buffer_length(&reply->body);
    reply->head.has_body = reply->head.length > 0;
}

void refusal_reply_free(struct refusal_reply *reply)
{
    buffer_free(&reply->phrase);
    buffer_free(&reply->proxy_status);
    buffer_free(&reply->retry_after);
    buffer_free(&reply->notice);
    buffer_free(&reply->body);
}
