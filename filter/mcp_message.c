#include "filter/mcp_message.h"

#include "lib/base/encoding.h"
#include "lib/http/json_text.h"

enum {
    ID_LIMIT = 256,
    URIS_LIMIT = 64 * 1024, /* of a list of them, since each byte is matched against each rule */
};

enum form {
    FORM_PLAIN,
    FORM_LIST,
    FORM_USE,        /* of the thing that `member` names */
    FORM_WATCH,      /* the same, but an approval of this must not cover that use */
    FORM_COMPLETION, /* of the arguments of a prompt or a resource */
    FORM_LISTEN,
};

/* From revision 2024-11-05 to 2026-07-28. A task is a call that has been judged already. */
static const struct method {
    const char *name;
    enum form form;
    const char *member; /* of the params */
    enum operation_kind kind;
} methods[] = {
    {"tools/call", FORM_USE, "name", OPERATION_TOOL},
    {"prompts/get", FORM_USE, "name", OPERATION_PROMPT},
    {"resources/read", FORM_USE, "uri", OPERATION_RESOURCE},
    {"resources/subscribe", FORM_WATCH, "uri", OPERATION_RESOURCE},
    {"resources/unsubscribe", .member = "uri"},
    {"subscriptions/listen", .form = FORM_LISTEN},
    {"completion/complete", .form = FORM_COMPLETION},
    {"tools/list", .form = FORM_LIST},
    {"prompts/list", .form = FORM_LIST},
    {"resources/list", .form = FORM_LIST},
    {"resources/templates/list", .form = FORM_LIST},
    {"tasks/get", .member = "taskId"},
    {"tasks/result", .member = "taskId"},
    {"tasks/update", .member = "taskId"},
    {"tasks/cancel", .member = "taskId"},
    {"tasks/list", .form = FORM_PLAIN},
    {"initialize", .form = FORM_PLAIN},
    {"server/discover", .form = FORM_PLAIN},
    {"ping", .form = FORM_PLAIN},
    {"logging/setLevel", .form = FORM_PLAIN},
};

static bool read_text(struct slice value, struct arena *arena, struct slice *text)
{
    SCOPED(buffer_free) struct buffer decoded = {0};
    /* Each byte may be a six-byte escape. The bound keeps the arena small. */
    if (value.length > (size_t)6 * OPERATION_NAME_LIMIT + 2 || !json_text_decode(value, &decoded))
        return false;
    *text = arena_copy(arena, buffer_slice(&decoded));
    return text->length > 0 && text->length <= OPERATION_NAME_LIMIT;
}

static bool pick_one(struct slice object, const char *name, struct slice *value)
{
    return json_text_pick(object, &name, 1, value);
}

static void add(struct mcp_message *message, enum operation_kind kind, struct slice name)
{
    message->operations[message->operation_count++] = (struct operation){kind, .name = name};
}

static bool read_reference(struct slice params, struct arena *arena, struct mcp_message *message)
{
    static const char *const names[] = {"type", "name", "uri"};
    struct slice values[COUNT_OF(names)];
    struct slice reference;
    struct slice type;
    if (!pick_one(params, "ref", &reference) ||
        !json_text_pick(reference, names, COUNT_OF(names), values) ||
        !read_text(values[0], arena, &type) || (values[1].length && values[2].length))
        return false;
    bool is_prompt = slice_is(type, "ref/prompt");
    struct slice name;
    if ((!is_prompt && !slice_is(type, "ref/resource")) ||
        !read_text(values[is_prompt ? 1 : 2], arena, &name))
        return false;
    add(message, is_prompt ? OPERATION_PROMPT : OPERATION_RESOURCE, name);
    return true;
}

static bool read_subscriptions(struct slice params, struct arena *arena,
                               struct mcp_message *message)
{
    struct slice wishes;
    struct slice uris;
    if (!pick_one(params, "notifications", &wishes) ||
        !pick_one(wishes, "resourceSubscriptions", &uris) || uris.length > URIS_LIMIT)
        return false;
    if (!slice_starts_with(uris, SLICE("[")))
        return !uris.length || slice_is(uris, "null");

    size_t count = 0;
    struct json_item item;
    for (struct slice rest = uris; json_text_next(&rest, &item);) {
        if (++count > MCP_RESOURCE_LIMIT)
            return false;
    }
    message->operations = arena_array(arena, count + 1, sizeof *message->operations);
    for (struct slice uri; json_text_next(&uris, &item);) {
        if (!read_text(item.value, arena, &uri))
            return false;
        add(message, OPERATION_RESOURCE, uri);
    }
    return true;
}

static bool read_params(const struct method *method, struct slice params, struct arena *arena,
                        struct mcp_message *message)
{
    struct slice value;
    if (method->member &&
        !(pick_one(params, method->member, &value) && read_text(value, arena, &message->name)))
        return false;
    if (method->form == FORM_USE || method->form == FORM_WATCH)
        add(message, method->kind, message->name);
    if ((method->form == FORM_COMPLETION && !read_reference(params, arena, message)) ||
        (method->form == FORM_LISTEN && !read_subscriptions(params, arena, message)))
        return false;
    if (method->form != FORM_USE)
        add(message, OPERATION_METHOD, message->method);
    return true;
}

static bool is_id(struct slice value)
{
    return value.length && value.length <= ID_LIMIT &&
           slice_has(SLICE("\"-0123456789"), value.data[0]);
}

const char *mcp_message_read(struct slice body, struct arena *arena, struct mcp_message *message)
{
    enum {
        ID,
        METHOD,
        PARAMS,
        RESULT,
        ERROR,
        COUNT
    };
    static const char *const names[COUNT] = {"id", "method", "params", "result", "error"};
    struct slice values[COUNT];
    *message = (struct mcp_message){.operations = arena_array(arena, 2, sizeof(struct operation))};
    struct slice text = json_text_check(body, JSON_STRINGS_WELL_FORMED);
    if (slice_starts_with(text, SLICE("[")))
        return "this is a batch; send each message by itself";
    if (!json_text_pick(text, names, COUNT, values))
        return "this is not one JSON object whose members have distinct names";

    if (!values[METHOD].length && !values[PARAMS].length &&
        (values[RESULT].length || values[ERROR].length)) {
        message->is_known = true;
        add(message, OPERATION_METHOD, SLICE("(response)"));
        return NULL;
    }
    if (is_id(values[ID]))
        message->id = arena_copy(arena, values[ID]);
    if (!read_text(values[METHOD], arena, &message->method))
        return "this names no method";

    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++) {
        if (!slice_is(message->method, method->name))
            continue;
        message->is_known = true;
        message->wants_list = method->form == FORM_LIST;
        return read_params(method, values[PARAMS], arena, message)
                   ? NULL
                   : "a name or URI in its params is missing, repeated or too long, or there "
                     "are over 1024 or 64 KiB of them";
    }
    message->is_known =
        !values[ID].length && slice_starts_with(message->method, SLICE("notifications/"));
    add(message, OPERATION_METHOD, message->method);
    return NULL;
}

/* A value that does not fit in a field is sent as =?base64?...?=. */
static bool field_says(struct slice value, struct slice text)
{
    const struct slice start = SLICE("=?base64?");
    if (!slice_equal_fold(slice_take(value, start.length), start))
        return text.length && slice_equal(value, text);
    SCOPED(buffer_free) struct buffer encoded = {0};
    buffer_append(&encoded, start);
    encode_base64(&encoded, text);
    buffer_append(&encoded, SLICE("?="));
    return text.length && slice_equal(value, buffer_slice(&encoded));
}

bool mcp_message_agrees(const struct mcp_message *message, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        struct slice start = slice_take(field->name, 4);
        struct slice rest = slice_drop(field->name, 4);
        /* Servers in the CGI tradition read an underscore as a hyphen. */
        if (!slice_equal_fold(start, SLICE("mcp-")) && !slice_equal_fold(start, SLICE("mcp_")))
            continue;
        if ((slice_equal_fold(rest, SLICE("method")) &&
             !field_says(field->value, message->method)) ||
            (slice_equal_fold(rest, SLICE("name")) && !field_says(field->value, message->name)))
            return false;
    }
    return true;
}
