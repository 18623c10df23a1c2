#include "supervisor/control/request.h"

#include <unistd.h>

#include "lib/base/encoding.h"
#include "supervisor/control/protocol.h"

/* Each crosses in base64, since what an agent sends need not be UTF-8. */
static const struct {
    const char *key;
    size_t offset;
} texts[REQUEST_TEXT_COUNT] = {
    {"sandbox", offsetof(struct approval_request, sandbox)},
    {"policy", offsetof(struct approval_request, policy)},
    {"rule", offsetof(struct approval_request, rule)},
    {"method", offsetof(struct approval_request, method)},
    {"url", offsetof(struct approval_request, url)},
    {"headers", offsetof(struct approval_request, headers)},
    {"trailers", offsetof(struct approval_request, trailers)},
    {"secrets", offsetof(struct approval_request, secrets)},
    {"body", offsetof(struct approval_request, body)},
};

static struct slice *text_in(struct approval_request *approval_request, size_t index)
{
    return (struct slice *)(void *)((char *)approval_request + texts[index].offset);
}

json_t *request_encode(const struct approval *approval)
{
    struct approval_request approval_request = approval->approval_request;
    json_t *message =
        json_pack("{sssisIsIsbsb}", "id", approval->id, "pid", getpid(), "asked",
                  (json_int_t)approval->asked, "expires", (json_int_t)approval->expires, "override",
                  approval_request.has_override, "lacks_allow", approval_request.lacks_allow);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct buffer text = {0};
        encode_base64(&text, *text_in(&approval_request, i));
        REQUIRE(json_object_set_new(message, texts[i].key, json_string(buffer_string(&text))) == 0);
        buffer_free(&text);
    }
    return message;
}

bool request_decode(const json_t *message, struct request *request)
{
    struct approval *approval = &request->approval;
    const char *id = protocol_string(message, "id");
    bool ok =
        request_id_is_valid(id) && slice_to_string(slice_of(id), approval->id, sizeof approval->id);
    request->pid = protocol_number(message, "pid");
    approval->asked = protocol_number(message, "asked");
    approval->expires = protocol_number(message, "expires");
    approval->approval_request.has_override = json_is_true(json_object_get(message, "override"));
    approval->approval_request.lacks_allow = json_is_true(json_object_get(message, "lacks_allow"));
    for (size_t i = 0; ok && i < COUNT_OF(texts); i++) {
        const char *text = json_string_value(json_object_get(message, texts[i].key));
        ok = text && decode_base64(&request->texts[i], slice_of(text));
        *text_in(&approval->approval_request, i) = buffer_slice(&request->texts[i]);
    }
    return ok;
}

void request_free(struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(&request->texts[i]);
    *request = (struct request){0};
}

bool request_id_is_valid(const char *id)
{
    return strlen(id) == APPROVAL_ID_LENGTH &&
           strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == APPROVAL_ID_LENGTH;
}

uint64_t request_milliseconds_left(const struct request *request)
{
    uint64_t now = audit_clock();
    return request->approval.expires > now ? (request->approval.expires - now) / 1000 : 0;
}

bool request_body_is_text(const struct request *request)
{
    struct slice body = request->approval.approval_request.body;
    json_t *string = json_stringn(body.length ? body.data : "", body.length);
    bool is_utf8 = string != NULL;
    json_decref(string);
    return is_utf8 && !slice_has(body, '\0');
}
