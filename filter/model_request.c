#include "filter/model_request.h"

#include "filter/model_members.h"
#include "lib/base/memory.h"
#include "policy/server_tool.h"

enum {
    CHOICES_LIMIT = 128, /* the most that any of the vendors gives */
};

#define IS_AMONG(text, ...) slice_is_among(text, (const char *const[]){__VA_ARGS__, NULL})

void model_request_add(struct model_request *request, struct slice spelling, bool is_harmless)
{
    SCOPED(buffer_free) struct buffer name = {0};
    server_tool_spell(spelling.length ? spelling : SLICE("unknown"), &name);
    struct model_tool *tool = request->tools;
    struct model_tool *end = tool + request->tool_count;
    while (tool < end && !slice_is(buffer_slice(&name), tool->name))
        tool++;
    if (tool < end) {
        tool->is_harmless &= is_harmless;
    } else if (request->tool_count == MODEL_TOOL_LIMIT) {
        request->fault = "it has too many kinds of tool";
    } else {
        slice_to_string(buffer_slice(&name), tool->name, sizeof tool->name);
        tool->is_harmless = is_harmless;
        request->tool_count++;
    }
}

static void add(struct model_request *request, const char *name)
{
    model_request_add(request, slice_of(name), false);
}

static void keep_name(struct model_request *request, struct slice text,
                      char name[MODEL_NAME_LIMIT + 1])
{
    if (slice_has(text, '\0') || !slice_to_string(text, name, MODEL_NAME_LIMIT + 1))
        request->fault = "a type in it is too long, or is not plain text";
}

/* Such a URL names a file that was uploaded, and nothing is fetched. */
static bool is_gemini_file(struct slice url)
{
    const struct slice site = SLICE("https://generativelanguage.googleapis.com/");
    struct slice version;
    if (slice_starts_with(url, site))
        slice_cut(slice_drop(url, site.length), '/', &version, &url);
    else
        version = SLICE("");
    return slice_is_alphanumeric(version, "") && slice_starts_with(url, SLICE("files/")) &&
           slice_is_alphanumeric(slice_drop(url, strlen("files/")), "-");
}

/* Without a media type it could pass for a user and a host, as data:,@example.com does to curl. */
static bool is_data_url(struct slice url)
{
    struct slice type;
    struct slice rest;
    return slice_starts_with(url, SLICE("data:")) &&
           slice_cut(slice_drop(url, strlen("data:")), '/', &type, &rest) && type.length &&
           slice_is_alphanumeric(type, "");
}

static void take_url(struct model_request *request, struct model_object *holder, struct slice url)
{
    bool is_typed = holder->next == PART_TYPED_URL;
    bool is_post = is_typed && holder->part != PART_ITEM && holder->part != PART_RESULT;
    if (!is_post && (!url.length || is_data_url(url) || is_gemini_file(url)))
        return;
    bool is_allowed = !json_stream_text_is_cut(&request->json) &&
                      server_tool_may_contact(request->policy, url, is_post);
    if (is_typed) {
        holder->has_url = true;
        holder->leads_elsewhere |= !is_allowed;
    } else {
        model_request_add(request, SLICE("file_url"), is_allowed);
    }
}

/* The client runs these. */
static bool is_client_tool(struct slice name)
{
    return IS_AMONG(name, "function", "custom", "namespace", "apply_patch", "bash",
                    "browser_toolset", "computer", "computer_toolset", "computer_use",
                    "computer_use_preview", "local_shell", "memory", "shell", "text_editor",
                    "wait");
}

static bool stays_within_policy(const struct model_object *object)
{
    return object->has_url && !object->leads_elsewhere;
}

static void add_search(struct model_request *request, const struct model_object *object)
{
    add(request, object->is_cached && !object->is_live ? "web_search_cached" : "web_search");
}

static void end_tool(struct model_request *request, const struct model_object *tool)
{
    SCOPED(buffer_free) struct buffer spelled = {0};
    server_tool_spell(slice_of(tool->type), &spelled);
    struct slice name = buffer_slice(&spelled);
    /* A tool set only chooses among the tools of a server that the request lists. */
    if (strcmp(tool->type, "mcp_toolset") == 0 && !tool->has_url && !tool->leads_elsewhere)
        request->has_toolset = true;
    else if (slice_is(name, "mcp") || tool->has_url || tool->leads_elsewhere)
        model_request_add(request, SLICE("mcp"), stays_within_policy(tool));

    if (slice_is(name, "web_search"))
        add_search(request, tool);
    else if (name.length ? !is_client_tool(name) && !slice_is(name, "mcp") : !tool->has_identity)
        model_request_add(request, name, false);
}

static void end_container(struct model_request *request, struct slice type)
{
    if (slice_is(type, "container_auto"))
        add(request, "hosted_shell");
    else if (slice_is(type, "container_reference"))
        add(request, "stored_container");
    else if (!IS_AMONG(type, "auto", "local"))
        model_request_add(request, type, false);
}

static void end_object(struct model_request *request)
{
    struct model_object *object = &request->objects[--request->depth];
    struct slice type = slice_of(object->type);
    switch ((enum part)object->part) {
    case PART_ITEM:
    case PART_RESULT:
        if (object->has_url && !IS_AMONG(type, "web_search_result", "web_fetch_result"))
            model_request_add(request, SLICE("file_url"), stays_within_policy(object));
        break;
    case PART_TOOL:
        end_tool(request, object);
        break;
    case PART_SERVER:
        request->has_servers = true;
        model_request_add(request, SLICE("mcp"), stays_within_policy(object));
        break;
    case PART_WEBHOOK:
        model_request_add(request, SLICE("webhook"), stays_within_policy(object));
        break;
    case PART_TRANSPORT:
        object[-1].has_url |= object->has_url;
        object[-1].leads_elsewhere |= object->leads_elsewhere;
        break;
    case PART_CONTAINER:
    case PART_ENVIRONMENT:
        end_container(request, type);
        break;
    case PART_NETWORK:
        if (!slice_is(type, "disabled"))
            add(request, "container_network");
        break;
    case PART_SETTINGS:
        request->has_settings |= request->depth == 1;
        if (request->endpoint.is_search)
            add_search(request, object);
        break;
    default:
        break;
    }
}

static void begin_object(struct model_request *request, enum part part)
{
    if (request->depth == MODEL_DEPTH_LIMIT) {
        request->fault = "it is nested too deeply";
        return;
    }
    request->objects[request->depth++] = (struct model_object){.part = (uint8_t)part};
    request->entries += part == PART_ENTRY;
    request->has_session |= part == PART_SESSION;
    request->has_turn |= part == PART_TURN;
    if (part == PART_PROMPT)
        add(request, "stored_prompt");
}

static void take_name(struct model_request *request, struct model_object *holder, struct slice name)
{
    struct model_member member = model_member_of(holder->part, name);
    bool is_kind = holder->part == PART_TOOL && request->endpoint.has_keyed_tools;
    holder->next = (uint8_t)member.part;
    keep_name(request, is_kind && !member.is_known ? name : slice_of(member.tool), holder->tool);
    holder->has_identity |= holder->tool[0] || member.part == PART_NAME ||
                            member.part == PART_SERVER ||
                            (member.part == PART_DATA && member.is_known);
    if (member.part == PART_AMBIGUOUS || (member.part == PART_TYPE && holder->has_type))
        request->fault = "servers could differ on a member's name, or on which repeat counts";
    holder->has_type |= member.part == PART_TYPE;
}

/* These models search whatever the request says. */
static bool always_searches(const struct model_request *request, struct slice model)
{
    return json_stream_text_is_cut(&request->json) || slice_contains(model, ":online") ||
           slice_contains(model, "-search-preview") || slice_contains(model, "-search-api");
}

static void take_string(struct model_request *request, struct model_object *holder,
                        struct slice text)
{
    enum part part = holder->next;
    if (part == PART_URL || part == PART_TYPED_URL || (part == PART_FILE && slice_has(text, ':')))
        take_url(request, holder, text);
    else if (part == PART_FILE)
        request->size.has_stored_input = true;
    else if (part == PART_TYPE)
        keep_name(request, text, holder->type);
    else if (part == PART_MODEL && always_searches(request, text))
        add(request, "web_search");
    else if (part == PART_CONTAINER)
        add(request, "stored_container");
    else if (part == PART_NETWORK && !slice_is(text, "disabled"))
        add(request, "container_network");
    else if (part == PART_SERVER)
        add(request, "mcp");
    else if (part == PART_WEBHOOK)
        add(request, "webhook");
    else if (part == PART_TOOL)
        model_request_add(request, slice_take(text, MODEL_NAME_LIMIT), false);
}

/* `literal` is empty for a string, which some servers would take for a number or for true. */
static void take_scalar(struct model_request *request, struct model_object *holder,
                        struct slice literal)
{
    uint64_t number = 0;
    bool is_number = slice_to_number(literal, UINT32_MAX, &number);
    bool is_false = slice_is(literal, "false");
    bool is_null = slice_is(literal, "null");
    if (holder->next == PART_MAX_TOKENS) {
        request->is_unbounded |= !is_number || !number;
        request->size.max_output_tokens = size_max(request->size.max_output_tokens, number);
    } else if (holder->next == PART_CHOICES && !is_null) {
        request->size.choices = size_max(request->size.choices, is_number ? number : CHOICES_LIMIT);
    } else if (holder->next == PART_WEB_ACCESS) {
        holder->is_cached |= is_false;
        holder->is_live |= !is_false;
    } else if (holder->next == PART_LIVE) {
        holder->is_live |= !is_false && !is_null;
    }
}

static void take_value(struct model_request *request, struct model_object *holder,
                       enum json_token token, struct slice text)
{
    bool is_null = token == JSON_TOKEN_LITERAL && slice_is(text, "null");
    if (holder->tool[0] && !is_null)
        add(request, holder->tool);
    holder->leads_elsewhere |= holder->next == PART_ELSEWHERE && !is_null;
    char *previous = request->size.previous.text;
    if (holder->next == PART_PREVIOUS && token == JSON_TOKEN_STRING && !previous[0])
        slice_to_string(text, previous, sizeof request->size.previous.text);
    else if (holder->next == PART_PREVIOUS || holder->next == PART_STORED)
        request->size.has_stored_input |= !is_null;
    if (holder->next == PART_SETTINGS && token != JSON_TOKEN_OBJECT && request->endpoint.is_search)
        add(request, "web_search");

    if (token == JSON_TOKEN_STRING)
        take_string(request, holder, text);
    if (token == JSON_TOKEN_STRING || token == JSON_TOKEN_LITERAL)
        take_scalar(request, holder, token == JSON_TOKEN_LITERAL ? text : SLICE(""));
    else if (holder->next >= PART_TYPE || holder->next == PART_LIVE)
        request->fault = "it has an object or an array where a single value belongs";
    else if (token == JSON_TOKEN_OBJECT && holder->next == PART_DATA)
        request->skipped = 1;
    else if (token == JSON_TOKEN_OBJECT)
        begin_object(request, holder->next);
}

static void take_token(struct model_request *request, enum json_token token)
{
    struct slice text = json_stream_text(&request->json);
    if (token == JSON_TOKEN_ERROR)
        request->fault = "it is not one JSON object";
    else if (token == JSON_TOKEN_MORE || token == JSON_TOKEN_ARRAY_END)
        return;
    else if (request->skipped)
        request->skipped += (size_t)(token == JSON_TOKEN_OBJECT) - (token == JSON_TOKEN_OBJECT_END);
    else if (request->depth == 0)
        begin_object(request, PART_REQUEST);
    else if (token == JSON_TOKEN_OBJECT_END)
        end_object(request);
    else if (token == JSON_TOKEN_NAME)
        take_name(request, &request->objects[request->depth - 1], text);
    else
        take_value(request, &request->objects[request->depth - 1], token, text);
}

void model_request_begin(struct model_request *request, const struct policy *policy,
                         struct model_endpoint endpoint)
{
    memset(request, 0, offsetof(struct model_request, json.is_object));
    request->policy = policy;
    request->endpoint = endpoint;
    request->fault = endpoint.obstacle;
    if (endpoint.is_unknown)
        add(request, SERVER_TOOL_UNKNOWN_ENDPOINT);
}

void model_request_read(struct model_request *request, struct slice data)
{
    request->size.body_bytes += data.length;
    if (request->endpoint.may_be_form && slice_has(data, '='))
        request->fault = "it could also be a form; declare it as application/json";
    while (data.length && !request->fault)
        take_token(request, json_stream_next(&request->json, &data));
}

/* Whether a message of this type only sets up or feeds a session of OpenAI's. */
static bool is_passive(struct slice type)
{
    return slice_is(type, "response.cancel") ||
           IS_AMONG(slice_before(type, '.'), "session", "transcription_session", "conversation",
                    "input_audio_buffer", "output_audio_buffer");
}

void model_request_finish(struct model_request *request)
{
    if (!request->fault && !json_stream_is_complete(&request->json))
        request->fault = "it is not one JSON object";
    if (request->has_toolset && !request->has_servers)
        add(request, "mcp");
    if (request->endpoint.is_search && !request->has_settings)
        add(request, "web_search");

    /* An entry of Gemini's batches need not state a maximum. */
    if (request->fault || request->is_unbounded ||
        (request->entries && request->endpoint.has_keyed_tools))
        request->size.max_output_tokens = 0;
    request->size.choices = size_max(request->size.choices, 1) * size_max(request->entries, 1);
    const struct model_object *root = &request->objects[0];
    request->is_call = request->fault || request->has_turn ||
                       !(root->has_type ? is_passive(slice_of(root->type)) : request->has_session);
}
