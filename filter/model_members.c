#include "filter/model_members.h"

#include "lib/base/memory.h"

enum {
    NAME_LIMIT = 256,

    /* Sets of the parts that may hold a member. */
    REQUEST = 1 << PART_REQUEST | 1 << PART_ENTRY | 1 << PART_SESSION | 1 << PART_TURN,
    BATCH_INPUT = 1 << PART_BATCH_INPUT,
    GENERATION = 1 << PART_GENERATION,
    ITEM = 1 << PART_ITEM | 1 << PART_RESULT,
    RESULT = 1 << PART_RESULT,
    TOOL = 1 << PART_TOOL,
    SERVER = 1 << PART_SERVER | 1 << PART_TRANSPORT | TOOL,
    WEBHOOK = 1 << PART_WEBHOOK,
    CONTAINER = 1 << PART_CONTAINER | 1 << PART_ENVIRONMENT | 1 << PART_NETWORK,
    SETTINGS = 1 << PART_SETTINGS,
    ANY = (1 << (PART_SETTINGS + 1)) - 1,
};

#define MEMBER(holders, name, ...)                                                                 \
    {                                                                                              \
        holders, SLICE_INIT(name), .member = { __VA_ARGS__, .is_known = true }                     \
    }

/* Names are in lower case, with no _ or -. */
static const struct row {
    int holders;
    struct slice name;
    struct model_member member;
} rows[] = {
    /* Requests within requests: batches, counts of tokens, and messages on a WebSocket. */
    MEMBER(REQUEST | BATCH_INPUT, "requests", PART_REQUEST),
    MEMBER(REQUEST, "params", PART_ENTRY),
    MEMBER(REQUEST, "request", PART_ENTRY),
    MEMBER(REQUEST, "batch", PART_REQUEST),
    MEMBER(REQUEST, "inputconfig", PART_BATCH_INPUT),
    MEMBER(REQUEST, "generatecontentrequest", PART_REQUEST),
    MEMBER(REQUEST, "session", PART_REQUEST),
    MEMBER(REQUEST, "response", PART_REQUEST),
    MEMBER(REQUEST, "setup", PART_SESSION),
    MEMBER(REQUEST, "realtimeinput", PART_SESSION),
    MEMBER(REQUEST, "clientcontent", PART_TURN),
    MEMBER(REQUEST, "toolresponse", PART_TURN),
    MEMBER(REQUEST, "generationconfig", PART_GENERATION),

    /* The conversation. */
    MEMBER(REQUEST, "messages", PART_ITEM),
    MEMBER(REQUEST, "system", PART_ITEM),
    MEMBER(REQUEST, "input", PART_ITEM),
    MEMBER(REQUEST, "item", PART_ITEM),
    MEMBER(REQUEST, "items", PART_ITEM),
    MEMBER(REQUEST, "contents", PART_ITEM),
    MEMBER(REQUEST, "turns", PART_ITEM),
    MEMBER(REQUEST, "functionresponses", PART_RESULT),
    MEMBER(ITEM, "content", PART_ITEM),
    MEMBER(ITEM, "parts", PART_ITEM),
    MEMBER(ITEM, "output", PART_ITEM),
    MEMBER(ITEM, "functionresponse", PART_RESULT),
    MEMBER(ITEM, "toolresponse", PART_RESULT),
    MEMBER(ITEM | SERVER | WEBHOOK, "url", PART_TYPED_URL),
    MEMBER(ANY, "filedata", PART_FILE),
    MEMBER(ANY, "fileid", PART_FILE),

    /* The client's own data, and records of what has been done. */
    MEMBER(REQUEST | ITEM, "metadata", PART_DATA),
    MEMBER(REQUEST, "clientmetadata", PART_DATA),
    MEMBER(REQUEST, "labels", PART_DATA),
    MEMBER(ANY, "attributes", PART_DATA),
    MEMBER(REQUEST, "logitbias", PART_DATA),
    MEMBER(REQUEST, "functions", PART_DATA),
    MEMBER(REQUEST, "commands", PART_DATA),
    MEMBER(REQUEST | GENERATION, "toolchoice", PART_DATA),
    MEMBER(RESULT, "response", PART_DATA),
    MEMBER(ITEM, "input", PART_DATA),
    MEMBER(REQUEST | ITEM, "arguments", PART_DATA),
    MEMBER(ITEM, "toolcall", PART_DATA),
    MEMBER(ITEM, "toolcalls", PART_DATA),
    MEMBER(ITEM, "functioncall", PART_DATA),
    MEMBER(ITEM, "action", PART_DATA),
    MEMBER(ITEM, "results", PART_DATA),
    MEMBER(ITEM, "citations", PART_DATA),
    MEMBER(ITEM | TOOL, "annotations", PART_DATA),
    MEMBER(ITEM, "tabs", PART_DATA),
    MEMBER(ITEM, "currenturl", PART_DATA),
    MEMBER(ITEM, "statechanges", PART_DATA),
    MEMBER(ITEM, "partmetadata", PART_DATA),
    MEMBER(ITEM, "internalchatmessagemetadatapassthrough", PART_DATA),
    MEMBER(TOOL, "function", PART_DATA),
    MEMBER(TOOL, "functiondeclarations", PART_DATA),
    MEMBER(TOOL, "computeruse", PART_DATA),
    MEMBER(TOOL, "parameters", PART_DATA),
    MEMBER(TOOL, "inputexamples", PART_DATA),
    MEMBER(SERVER, "allowedtools", PART_DATA),
    MEMBER(ANY, "format", PART_DATA),
    MEMBER(ANY, "properties", PART_DATA),

    /* Tools. */
    MEMBER(ANY, "tools", PART_TOOL),
    MEMBER(ANY, "definition", PART_TOOL),
    MEMBER(TOOL, "name", PART_NAME),
    MEMBER(TOOL, "urlcontext", PART_OTHER, "url_context"),
    MEMBER(TOOL, "googlesearch", PART_OTHER, "google_search"),
    MEMBER(TOOL, "codeexecution", PART_OTHER, "code_execution"),
    MEMBER(TOOL, "container", PART_CONTAINER),
    MEMBER(TOOL, "environment", PART_ENVIRONMENT),
    MEMBER(TOOL | SETTINGS, "indexedwebaccess", PART_LIVE),
    MEMBER(ANY, "networkpolicy", PART_NETWORK),
    MEMBER(ANY, "networking", PART_NETWORK),
    MEMBER(ANY, "network", PART_NETWORK),
    MEMBER(ANY, "mcpservers", PART_SERVER),
    MEMBER(SERVER, "serverurl", PART_TYPED_URL),
    MEMBER(SERVER, "streamablehttptransport", PART_TRANSPORT),
    MEMBER(SERVER, "headers", PART_TRANSPORT),
    MEMBER(SERVER, "host", PART_ELSEWHERE),
    MEMBER(SERVER, "connectorid", PART_ELSEWHERE),
    MEMBER(SERVER, "tunnelid", PART_ELSEWHERE),
    MEMBER(WEBHOOK, "uris", PART_TYPED_URL),
    MEMBER(WEBHOOK, "usermetadata", PART_DATA),

    /* What brings tools without declaring them. */
    MEMBER(REQUEST, "model", PART_MODEL),
    MEMBER(REQUEST, "prompt", PART_PROMPT),
    MEMBER(REQUEST, "previousresponseid", PART_PREVIOUS),
    MEMBER(REQUEST, "previousinteractionid", PART_STORED),
    MEMBER(REQUEST, "conversation", PART_STORED),
    MEMBER(REQUEST, "cachedcontent", PART_STORED),
    MEMBER(REQUEST, "websearchoptions", PART_OTHER, "web_search"),
    MEMBER(REQUEST, "searchparameters", PART_OTHER, "web_search"),
    MEMBER(REQUEST, "datasources", PART_OTHER, "data_sources"),
    MEMBER(REQUEST, "plugins", PART_OTHER, "plugins"),
    MEMBER(REQUEST, "agent", PART_OTHER, "agent"),
    MEMBER(REQUEST, "environment", PART_OTHER, "agent"),
    MEMBER(REQUEST, "inputfileid", PART_OTHER, "batch_file"),
    MEMBER(BATCH_INPUT, "filename", PART_OTHER, "batch_file"),
};

/* Names are as the vendors spell them. */
static const struct row exact_rows[] = {
    MEMBER(REQUEST | ITEM | TOOL | CONTAINER, "type", PART_TYPE),
    MEMBER(REQUEST, "settings", PART_SETTINGS),
    MEMBER(TOOL | SETTINGS, "external_web_access", PART_WEB_ACCESS),
    MEMBER(REQUEST, "max_tokens", PART_MAX_TOKENS),
    MEMBER(REQUEST, "max_completion_tokens", PART_MAX_TOKENS),
    MEMBER(REQUEST | GENERATION, "max_output_tokens", PART_MAX_TOKENS),
    MEMBER(GENERATION, "maxOutputTokens", PART_MAX_TOKENS),
    MEMBER(REQUEST, "n", PART_CHOICES),
    MEMBER(REQUEST, "best_of", PART_CHOICES),
    MEMBER(GENERATION, "candidate_count", PART_CHOICES),
    MEMBER(GENERATION, "candidateCount", PART_CHOICES),
};

static struct slice fold(struct slice name, char space[NAME_LIMIT])
{
    size_t length = 0;
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] != '_' && name.data[i] != '-')
            space[length++] = ascii_lower(name.data[i]);
    }
    return slice_bytes(space, length);
}

/* Some letters outside ASCII fold into it, and some parsers end a name at a NUL. */
static bool is_plain(struct slice name)
{
    for (size_t i = 0; i < name.length; i++) {
        if ((uint8_t)name.data[i] < ' ' || (uint8_t)name.data[i] > '~')
            return false;
    }
    return name.length <= NAME_LIMIT;
}

static enum part guess_part(struct slice name)
{
    if (slice_starts_with(name, SLICE("webhook")))
        return PART_WEBHOOK;
    if (slice_ends_with(name, SLICE("schema")))
        return PART_DATA;
    name.length -= slice_ends_with(name, SLICE("s"));
    return slice_ends_with(name, SLICE("url")) || slice_ends_with(name, SLICE("uri")) ? PART_URL
                                                                                      : PART_OTHER;
}

struct model_member model_member_of(enum part holder, struct slice name)
{
    if (!is_plain(name))
        return (struct model_member){.part = PART_AMBIGUOUS};
    char space[NAME_LIMIT];
    char other[NAME_LIMIT];
    struct slice folded = fold(name, space);
    bool is_alike = false;
    for (const struct row *row = exact_rows; row < exact_rows + COUNT_OF(exact_rows); row++) {
        if (!(row->holders >> holder & 1))
            continue;
        if (slice_equal(name, row->name))
            return row->member;
        is_alike |= slice_equal(folded, fold(row->name, other));
    }
    /* A conversation has many names. Unrolled, the compiler reads the table itself. */
#pragma GCC unroll 128
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (slice_equal(folded, rows[i].name) && rows[i].holders >> holder & 1)
            return rows[i].member;
    }
    return (struct model_member){.part = is_alike ? PART_AMBIGUOUS : guess_part(folded)};
}
