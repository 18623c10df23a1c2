/* Reads what an MCP client sends: JSON-RPC 2.0, one message in each request. No I/O. */
#pragma once

#include "lib/http/message.h"
#include "policy/operation.h"

/* Of the resources that one message may name. */
#define MCP_RESOURCE_LIMIT 1024

/* Its slices point into the body or the arena. */
struct mcp_message {
    struct slice id;     /* of a request, as JSON; empty if it has none that can be answered */
    struct slice method; /* empty in a response */
    struct slice name;   /* what Mcp-Name repeats, if anything does */
    bool is_known;       /* it is a response, a notification or a method that keyhole knows */
    bool wants_list;
    struct operation *operations; /* at least one */
    size_t operation_count;
};

/*
 * Gives null, or a clause that says why servers might differ on what the body asks for. The id may
 * be set even then.
 */
MUST_CHECK const char *mcp_message_read(struct slice body, struct arena *arena,
                                        struct mcp_message *message);

/* Whether each Mcp-Method and Mcp-Name field, by which a gateway may route it, says the same. */
bool mcp_message_agrees(const struct mcp_message *message, const struct http_fields *fields);
