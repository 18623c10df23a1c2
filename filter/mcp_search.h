/*
 * Looks for MCP in a body of any size, where other traffic is expected too. It parses nothing, so
 * it also finds what only a lenient server would take: UTF-16, a name in another case or without
 * quotes, comments, a repeated member, or a flaw elsewhere. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

/* {0} is at the start of a body. */
struct mcp_search {
    bool has_call;    /* a member "method" names one that reaches what the server offers */
    bool has_version; /* a member is named "jsonrpc" */

    bool has_begun;
    bool is_not_json;
    char escape[6]; /* one that is not yet whole */
    size_t escape_length;
    bool is_in_string;
    bool is_loose; /* a comment or a single quote has come, so strings are no longer told apart */
    /* How the latest member and the text since the latest quote start, in lower case. */
    struct mcp_word {
        char text[24];
        size_t length;
    } member, quoted;
};

/* Takes the next piece. */
void mcp_search_body(struct mcp_search *search, struct slice data);

/* Whether the target's query has a call, as JSON or with a parameter for each member. */
bool mcp_search_query(struct slice target);
