/* What a model's vendor may do for the agent: the key server_tools, and its defaults. No I/O. */
#pragma once

#include "policy/model_api.h"

/* Behind these, keyhole cannot see which tools are used. */
#define SERVER_TOOL_OPAQUE_BODY "opaque_body"
#define SERVER_TOOL_UNKNOWN_ENDPOINT "unknown_endpoint"

/* Adds the name for a vendor's spelling: in snake case, with no date, and mcp for any MCP server.
 */
void server_tool_spell(struct slice spelling, struct buffer *name);

/* Whether any other tool may come with this one. No list allows it beside a deny or an ask rule. */
bool server_tool_hides_others(struct slice name);

/*
 * As operation_decide(), but with the defaults. A tool with `is_harmless` contacts only URLs
 * that server_tool_may_contact() accepts, and needs no rule.
 */
struct decision server_tool_decide(const struct policy *policy, const struct request *request,
                                   struct operation tool);

/* Whether a list allows, unasked, one of the known tools that contact any URL. For advice. */
bool server_tools_may_fetch(const struct policy *policy, const struct request *request);

/* Whether the agent could do all the same by itself, with nothing asked, counted or inspected. */
bool server_tool_may_contact(const struct policy *policy, struct slice url, bool is_post);
