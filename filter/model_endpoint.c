#include "filter/model_endpoint.h"

#include "filter/model_members.h"
#include "filter/operation.h"
#include "lib/base/encoding.h"
#include "policy/path.h"

/* The first segment of a path after its version. */
static const struct collection {
    const char *name;
    bool takes_files; /* in a form, none of whose fields is a URL or a tool */
} collections[] = {
    {"alpha", false},           {"assistants", false},     {"audio", true},
    {"batches", false},         {"cachedContents", false}, {"chat", false},
    {"complete", false},        {"completions", false},    {"containers", true},
    {"conversations", false},   {"embeddings", false},     {"files", true},
    {"fileSearchStores", true}, {"images", true},          {"interactions", false},
    {"messages", false},        {"models", false},         {"moderations", false},
    {"realtime", false},        {"responses", false},      {"skills", true},
    {"threads", false},         {"tunedModels", false},    {"uploads", true},
    {"vector_stores", false},   {"videos", false},         {"ws", false},
};

static bool is_version(struct slice segment)
{
    return segment.length >= 2 && segment.data[0] == 'v' && ascii_is_digit(segment.data[1]);
}

/* Azure and Vertex AI put these first, each with a name after it. */
static bool is_scope(enum model_api api, struct slice segment)
{
    if (api == MODEL_API_OPENAI)
        return slice_is(segment, "deployments");
    return api == MODEL_API_GEMINI &&
           (slice_is(segment, "projects") || slice_is(segment, "locations") ||
            slice_is(segment, "publishers") || slice_is(segment, "endpoints"));
}

/* A gateway may put anything before the version. */
static const struct collection *find_collection(enum model_api api, struct slice path)
{
    /* Codex's calls, when it is signed in, have this in place of a version. */
    if (api == MODEL_API_OPENAI && slice_starts_with(path, SLICE("/backend-api/codex/")))
        path = slice_drop(path, strlen("/backend-api/codex"));
    struct slice segment = next_segment(&path);
    for (struct slice rest = path; api == MODEL_API_OTHER && rest.length && !is_version(segment);) {
        if (is_version(next_segment(&rest))) {
            path = rest;
            segment = SLICE("v1");
        }
    }
    /* Gemini CLI's methods, when it is signed in, belong to no collection. */
    if (api == MODEL_API_GEMINI && slice_starts_with(segment, SLICE("v1internal:")))
        segment = SLICE("models");
    while (is_version(segment) || slice_is(segment, "upload") || slice_is(segment, "openai"))
        segment = next_segment(&path);
    bool is_own = false;
    for (; is_scope(api, segment); segment = next_segment(&path)) {
        is_own = slice_is(segment, "projects") || slice_is(segment, "locations");
        next_segment(&path);
    }
    /* A project's own models are containers, which can do anything. */
    if (is_own && !slice_is(segment, "cachedContents"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(collections); i++) {
        if (slice_is(slice_before(segment, ':'), collections[i].name))
            return &collections[i];
    }
    return NULL;
}

/* Google's servers take a method, fields and even a body from parameters such as $httpMethod. */
static bool has_system_parameter(struct slice query)
{
    struct slice rest = query;
    while ((rest = slice_drop(rest, slice_find(rest, '$'))).length) {
        if (!slice_starts_with(rest, SLICE("$alt=")) && !slice_starts_with(rest, SLICE("$fields=")))
            return true;
        rest = slice_drop(rest, 1);
    }
    return false;
}

/* They also fill in a request's members from parameters, such as contents.parts.text. */
static bool may_name_member(struct slice query)
{
    while (query.length) {
        size_t end = 0;
        while (end < query.length && query.data[end] != '&' && query.data[end] != ';')
            end++;
        struct slice name = slice_before(slice_take(query, end), '=');
        struct model_member member = model_member_of(PART_REQUEST, name);
        if (!slice_is_alphanumeric(name, "$_-") || member.tool || member.part == PART_URL)
            return true;
        query = slice_drop(query, end + 1);
    }
    return false;
}

static size_t count_content_fields(const struct http_fields *fields)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        struct slice name = fields->items[i].name;
        count += is_content_field(name, SLICE("type")) || is_content_field(name, SLICE("encoding"));
    }
    return count;
}

static bool is_form(const struct http_fields *fields)
{
    struct slice type = {0};
    http_fields_count(fields, SLICE("Content-Type"), &type);
    return count_content_fields(fields) == 1 &&
           slice_equal_fold(slice_trim(slice_before(type, ';')), SLICE("multipart/form-data"));
}

/* Node's fetch() calls any string plain text, and scripts often declare nothing. */
static bool may_be_json(const struct http_fields *fields)
{
    return declares_plain_json(fields, SLICE("application/json")) ||
           declares_plain_json(fields, SLICE("text/plain")) || !count_content_fields(fields);
}

static bool is_upload(enum model_api api, const struct collection *collection, struct slice path,
                      const struct http_fields *fields)
{
    if (!collection || !collection->takes_files || !path_is_plain(path))
        return false;
    /* Google's uploads have paths of their own, and the body is the file itself. */
    if (api != MODEL_API_OPENAI && api != MODEL_API_ANTHROPIC &&
        slice_starts_with(path, SLICE("/upload/")))
        return slice_ends_with(path, SLICE("/files")) ||
               slice_ends_with(path, SLICE(":uploadToFileSearchStore"));
    /* Other providers take the URL of a recording in place of the file. */
    if (api == MODEL_API_OTHER && strcmp(collection->name, "audio") == 0)
        return false;
    /* A form that creates a container could give it a network. */
    return is_form(fields) && !slice_has(path, ':') &&
           (strcmp(collection->name, "containers") != 0 || slice_ends_with(path, SLICE("/files")));
}

static bool does_nothing(const struct http_head *head)
{
    return !head->has_body && !head->is_websocket &&
           (slice_is(head->method, "GET") || slice_is(head->method, "HEAD") ||
            slice_is(head->method, "OPTIONS") || slice_is(head->method, "DELETE"));
}

struct model_endpoint model_endpoint_of(enum model_api api, const struct http_head *head)
{
    struct slice written = slice_before(head->target, '?');
    bool may_be_google = api == MODEL_API_GEMINI || api == MODEL_API_OTHER;
    SCOPED(buffer_free) struct buffer query = {0};
    if (may_be_google)
        decode_percent(&query, slice_drop(head->target, written.length + 1), false);
    if (http_fields_find(&head->fields, FIELD_OVERRIDE) ||
        has_system_parameter(buffer_slice(&query)))
        return (struct model_endpoint){.obstacle = "a header or a parameter overrides the request"};

    SCOPED(buffer_free) struct buffer decoded = {0};
    decode_percent(&decoded, written, false);
    struct slice path = buffer_slice(&decoded);
    const struct collection *collection = find_collection(api, path);
    if (does_nothing(head) || is_upload(api, collection, written, &head->fields))
        return (struct model_endpoint){.is_idle = true};
    if (may_name_member(buffer_slice(&query)))
        return (struct model_endpoint){.obstacle = "a parameter could add to its body"};
    /* curl declares this unless it is told otherwise. */
    bool may_be_form =
        declares_plain_json(&head->fields, SLICE("application/x-www-form-urlencoded"));
    if (head->has_body && !may_be_form && !may_be_json(&head->fields))
        return (struct model_endpoint){.obstacle = "it is not uncompressed JSON in UTF-8"};

    return (struct model_endpoint){
        .is_unknown = !path_is_plain(path) || (!collection && api != MODEL_API_OTHER),
        .may_be_form = may_be_form,
        .is_search = slice_contains(path, "/alpha/"),
        .has_keyed_tools = may_be_google && (slice_contains(path, "Content") ||
                                             slice_contains(path, ":countTokens")),
    };
}
