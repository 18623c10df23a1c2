#include "filter/mcp_search.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/http/json_text.h"

static bool is_filler(char c)
{
    return (uint8_t)c <= ' ' || c == '_' || c == '-';
}

static struct slice extend(struct mcp_word *word, char c)
{
    if (word->length == sizeof word->text || is_filler(c))
        return (struct slice){0};
    word->text[word->length++] = ascii_lower(c);
    return slice_bytes(word->text, word->length);
}

static void add_character(struct mcp_search *search, char c)
{
    static const char *const calls[] = {
        "method:tools/",         "method:resources/", "method:prompts/", "method:completion/",
        "method:subscriptions/", "method:events/",    "method:skills/"};
    struct slice member = extend(&search->member, c);
    search->has_version |= c == ':' && slice_is(member, "jsonrpc:");
    for (size_t i = 0; c == '/' && i < COUNT_OF(calls); i++)
        search->has_call |= slice_is(member, calls[i]);
    if (search->is_loose)
        extend(&search->quoted, c);
}

/* Ruby's parser, among others, takes a comment between a member's name and its value. */
static void take_quote(struct mcp_search *search)
{
    static const char *const calls[] = {"tools/call",          "resources/read",
                                        "resources/subscribe", "prompts/get",
                                        "completion/complete", "subscriptions/listen"};
    struct slice quoted = slice_bytes(search->quoted.text, search->quoted.length);
    search->has_version |= slice_is(quoted, "jsonrpc");
    for (size_t i = 0; quoted.length && i < COUNT_OF(calls); i++)
        search->has_call |= slice_is(quoted, calls[i]);
    search->quoted.length = 0;
    search->is_in_string = !search->is_in_string;
}

/* An escaped quote is kept, so a message that a string merely quotes is not found. */
static bool continue_escape(struct mcp_search *search, char c)
{
    /* The backslash may have been half of a UTF-16 character, so what follows must not be lost. */
    if (search->escape_length > 1 && hex_digit_value(c) < 0) {
        search->escape_length = 0;
        return false;
    }
    search->escape[search->escape_length++] = c;
    if (search->escape[1] == 'u' && search->escape_length < sizeof search->escape)
        return true;
    struct json_escape escape =
        json_text_read_escape(slice_bytes(search->escape, search->escape_length));
    search->escape_length = 0;
    add_character(search, escape.bytes[0]);
    return escape.length > 0;
}

void mcp_search_body(struct mcp_search *search, struct slice data)
{
    for (size_t i = 0; i < data.length && !search->is_not_json; i++) {
        char c = data.data[i];
        /* These come in UTF-16 and UTF-32, and in a byte order mark. */
        if (c == '\0' || (!search->has_begun && ((uint8_t)c <= ' ' || (uint8_t)c >= 0x80)))
            continue;
        search->is_not_json = !search->has_begun && c != '{' && c != '[' && c != '/';
        search->has_begun = true;
        if (search->escape_length && continue_escape(search, c))
            continue;
        search->is_loose |= !search->is_in_string && (c == '/' || c == '#' || c == '\'');
        if (c == '\\')
            search->escape[search->escape_length++] = c;
        else if (c == '{' || c == ',')
            search->member.length = 0;
        else if (c == '"' || (c == '\'' && search->is_loose))
            take_quote(search);
        else
            add_character(search, c);
    }
}

bool mcp_search_query(struct slice target)
{
    SCOPED(buffer_free) struct buffer query = {0};
    decode_percent(&query, slice_drop(target, slice_find(target, '?')), true);
    for (size_t i = 0; i < buffer_length(&query); i++) {
        char *c = &query.data[i];
        if (*c == '?' || *c == '&' || *c == ';')
            *c = '{';
        else if (*c == '=')
            *c = ':';
    }
    struct mcp_search search = {0};
    mcp_search_body(&search, buffer_slice(&query));
    return search.has_call;
}
