#include "filter/mcp_search.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/http/json_text.h"

static bool is_filler(char c)
{
    return (uint8_t)c <= ' ' || c == '_' || c == '-';
}

static void add_to_member(struct mcp_search *search, char c)
{
    static const char *const calls[] = {
        "method:tools/",         "method:resources/", "method:prompts/", "method:completion/",
        "method:subscriptions/", "method:events/",    "method:skills/"};
    if (search->member_length == sizeof search->member || is_filler(c))
        return;
    search->member[search->member_length++] = ascii_lower(c);
    struct slice member = slice_bytes(search->member, search->member_length);
    search->has_version |= c == ':' && slice_is(member, "jsonrpc:");
    for (size_t i = 0; c == '/' && i < COUNT_OF(calls); i++)
        search->has_call |= slice_is(member, calls[i]);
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
    add_to_member(search, escape.bytes[0]);
    return escape.length > 0;
}

void mcp_search_body(struct mcp_search *search, struct slice data)
{
    for (size_t i = 0; i < data.length && !search->is_not_json; i++) {
        char c = data.data[i];
        /* These come in UTF-16 and UTF-32, and in a byte order mark. */
        if (c == '\0' || (!search->has_begun && ((uint8_t)c <= ' ' || (uint8_t)c >= 0x80)))
            continue;
        search->is_not_json = !search->has_begun && c != '{' && c != '[';
        search->has_begun = true;
        if (search->escape_length && continue_escape(search, c))
            continue;
        if (c == '\\')
            search->escape[search->escape_length++] = c;
        else if (c == '{' || c == ',')
            search->member_length = 0;
        else if (c != '"')
            add_to_member(search, c);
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
