#include "supervisor/control/request.h"

#include <unistd.h>

#include "lib/base/encoding.h"
#include "supervisor/control/protocol.h"

/* Text crosses in base64, since what an agent sends need not be UTF-8. */
json_t *request_encode(const struct approval *approval)
{
    struct approval_request request = approval->request;
    json_t *message = json_pack(
        "{sssisIsIsbsbsb}", "id", approval->id, "pid", getpid(), "asked",
        (json_int_t)approval->asked, "expires", (json_int_t)approval->expires, "override",
        request.has_override, "lacks_allow", request.lacks_allow, "opaque", request.is_body_opaque);
    for (size_t i = 0; i < APPROVAL_TEXT_COUNT; i++) {
        SCOPED(buffer_free) struct buffer text = {0};
        encode_base64(&text, *approval_request_text(&request, i));
        REQUIRE(json_object_set_new(message, approval_texts[i].name,
                                    json_string(buffer_string(&text))) == 0);
    }
    return message;
}

bool request_decode(const json_t *message, struct held_request *held)
{
    struct approval *approval = &held->approval;
    const char *id = protocol_string(message, "id");
    bool ok = strlen(id) == APPROVAL_ID_LENGTH &&
              strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == APPROVAL_ID_LENGTH &&
              slice_to_string(slice_of(id), approval->id, sizeof approval->id);
    held->pid = protocol_number(message, "pid");
    approval->asked = protocol_number(message, "asked");
    approval->expires = protocol_number(message, "expires");
    approval->request.has_override = json_is_true(json_object_get(message, "override"));
    approval->request.is_body_opaque = json_is_true(json_object_get(message, "opaque"));
    approval->request.lacks_allow = json_is_true(json_object_get(message, "lacks_allow"));
    for (size_t i = 0; ok && i < APPROVAL_TEXT_COUNT; i++) {
        const char *text = json_string_value(json_object_get(message, approval_texts[i].name));
        ok = text && decode_base64(&held->texts[i], slice_of(text));
        *approval_request_text(&approval->request, i) = buffer_slice(&held->texts[i]);
    }
    return ok;
}

void request_free(struct held_request *held)
{
    for (size_t i = 0; i < APPROVAL_TEXT_COUNT; i++)
        buffer_free(&held->texts[i]);
    *held = (struct held_request){0};
}

uint64_t request_milliseconds_left(const struct held_request *held)
{
    uint64_t now = audit_clock();
    return held->approval.expires > now ? (held->approval.expires - now) / 1000 : 0;
}

bool request_body_is_text(const struct held_request *held)
{
    struct slice body = held->approval.request.body;
    return text_is_utf8(body) && !slice_has(body, '\0');
}
