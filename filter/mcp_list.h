/*
 * Leaves entries out of an MCP server's lists of tools, prompts and resources, in a JSON reply or
 * an event stream. It goes by the shape of a result, since a resumed stream does not say what was
 * asked. Only one entry is held at a time, and every other byte passes at once. No I/O.
 */
#pragma once

#include "policy/operation.h"

/* A longer entry is left out. */
#define MCP_ENTRY_LIMIT ((size_t)512 * 1024)

/* Set the first two; the rest starts as zero. The caller frees `entry`. */
struct mcp_list {
    const struct service_match *services;
    bool is_event_stream;

    struct buffer entry;
    size_t column; /* how much of "data:" the line starts with; more for any other line */
    bool is_after_return;
    struct mcp_list_position {
        size_t depth;
        bool is_in_string;
        bool is_after_backslash;
        char name[20]; /* how the latest string starts */
        size_t name_length;
        bool is_in_result;
        const struct list_form *list; /* null outside of one */
        bool has_kept_entry;
    } at;
};

/* Adds what is to be passed on of the reply's next piece. */
void mcp_list_edit(struct mcp_list *editor, struct slice data, struct buffer *output);
