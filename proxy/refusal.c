#include "proxy/refusal.h"

#include "lib/base/encoding.h"

enum {
    SHOWN_PATH_LIMIT = 256,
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
    [REFUSAL_DNS_FAILED] = "The operator can name resolvers in `upstream.dns`.",
    [REFUSAL_ORIGIN_UNTRUSTED] = "The operator can add a CA with `upstream.ca_file`.",
    [REFUSAL_TIMEOUT] = "The operator can change `timeouts` in the policy.",
    [REFUSAL_BROKER_DOWN] = "It is being restarted; try again.",
    [REFUSAL_AUDIT_FAILED] = "The operator must make room for the log.",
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

void refusal_explain(struct failure failure, const struct destination *destination,
                     const struct audit_record *record, struct buffer *text)
{
    enum refusal refusal = failure.refusal;
    buffer_printf(text, "keyhole %s ",
                  refusal_blames_origin(refusal) ? "could not complete" : "refused");
    name_request(destination, record, text);
    buffer_printf(text, " (%s): %s", refusal_code(refusal), refusal_meaning(refusal));
    if (failure.detail.length)
        buffer_printf(text, ": %.*s", SLICE_PRINT(failure.detail));
    else if (refusal == REFUSAL_DENIED && record->rule.length)
        buffer_printf(text, ": %.*s", SLICE_PRINT(record->rule));
    buffer_put_u8(text, '.');

    if (record->suggestion.length) {
        buffer_append(text, SLICE(" The operator can allow it with --allow "));
        encode_shell_word(text, record->suggestion);
    } else if (advice[refusal]) {
        buffer_printf(text, " %s", advice[refusal]);
    }
}

static void add_field(struct refusal_reply *reply, const char *name, struct slice value)
{
    REQUIRE(reply->head.fields.count < COUNT_OF(reply->fields));
    reply->fields[reply->head.fields.count++] = http_field_make(slice_of(name), value);
}

void refusal_reply_make(struct refusal_reply *reply, struct failure failure)
{
    const char *code = refusal_code(failure.refusal);
    *reply = (struct refusal_reply){0};
    encode_printable(&reply->body, failure.detail);
    buffer_put_u8(&reply->body, '\n');
    /* RFC 9209 section 2. */
    buffer_printf(&reply->proxy_status, "keyhole; error=%s; details=\"%s\"",
                  refusal_proxy_error(failure.refusal), code);

    reply->head.status = refusal_status(failure.refusal);
    reply->head.reason = slice_of(http_reason_phrase(reply->head.status));
    reply->head.has_body = true;
    reply->head.length = buffer_length(&reply->body);
    reply->head.fields.items = reply->fields;
    add_field(reply, "Keyhole-Reason", slice_of(code));
    add_field(reply, "Proxy-Status", buffer_slice(&reply->proxy_status));
    add_field(reply, "Content-Type", SLICE("text/plain; charset=utf-8"));
    add_field(reply, "Cache-Control", SLICE("no-store"));
}

void refusal_reply_free(struct refusal_reply *reply)
{
    buffer_free(&reply->proxy_status);
    buffer_free(&reply->body);
}
