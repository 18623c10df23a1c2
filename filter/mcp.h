/* What the three filters for MCP share: mcp.c, mcp_reply.c and mcp_note.c. */
#pragma once

#include "filter/exchange.h"
#include "filter/mcp_list.h"
#include "filter/mcp_message.h"
#include "filter/mcp_search.h"

/* Of a request to a host under `mcp`. */
struct mcp_exchange {
    bool is_for_endpoint;
    struct mcp_message message;
    struct mcp_search search; /* if it is not for an endpoint */
    bool may_get_list;
    bool is_editing;
    struct mcp_list editor;
    struct charge memory;
};

/* Sets what it has of its tenant's memory. Ends the exchange if there is not that much. */
MUST_CHECK bool mcp_charge(struct exchange *exchange, size_t size);

/* Whether mcp_search_body() would see the body as a server does. */
bool mcp_can_search(const struct http_head *head);
/* As hold_start_of_body(), for a body that may be one short message. Any other is not held. */
MUST_CHECK bool mcp_hold_if_short(struct exchange *exchange, const struct http_head *head);
/* As mcp_message_read(), for a whole request. Its fields have to agree with its body. */
MUST_CHECK const char *mcp_read_held(struct exchange *exchange, const struct http_head *head,
                                     struct mcp_message *message);
