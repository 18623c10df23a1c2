/*
 * Finds what a request to a model API has the vendor do. It reads the formats of Anthropic, OpenAI
 * and Gemini all at once, piece by piece, in one pass and in constant memory. No I/O.
 *
 * Wherever they stand, `tools` declares tools, and a member whose name ends in url or uri is taken
 * to be fetched. Only places that are known to hold the client's own data are passed over. Every
 * repeat of a member counts, and so does any spelling with another case, _ or -.
 */
#pragma once

#include "filter/model_endpoint.h"
#include "lib/http/json_stream.h"
#include "policy/limit.h"

#define MODEL_NAME_LIMIT 64  /* of a tool's type */
#define MODEL_TOOL_LIMIT 32  /* kinds in one request */
#define MODEL_DEPTH_LIMIT 32 /* of objects, outside the client's own data */

struct model_tool {
    char name[2 * MODEL_NAME_LIMIT + 1];
    bool is_harmless; /* see server_tool_decide() */
};

/* An object that is being read. */
struct model_object {
    uint8_t part;
    uint8_t next; /* the part that its current member is */
    bool has_type;
    bool has_identity;    /* a name, or a member that is a kind of tool */
    bool has_url;         /* whose meaning depends on the type */
    bool leads_elsewhere; /* than the policy allows */
    bool is_cached;
    bool is_live;
    char tool[MODEL_NAME_LIMIT + 1]; /* that the current member stands for, unless it is null */
    char type[MODEL_NAME_LIMIT + 1];
};

/* It owns no memory. */
struct model_request {
    const struct policy *policy;
    struct model_endpoint endpoint;

    /* What was found, with `tools`. It is complete after model_request_finish(). */
    const char *fault; /* a clause that says why it cannot be read, or null */
    size_t tool_count;
    struct call_size size;
    bool is_call; /* on a WebSocket, it may have the model answer */

    size_t depth;
    size_t skipped;   /* the depth within the client's own data */
    uint64_t entries; /* of a batch */
    bool is_unbounded;
    bool has_turn;
    bool has_session;
    bool has_settings;
    bool has_servers;
    bool has_toolset;
    /* The large arrays come last, and are not cleared for each message. */
    struct json_stream json;
    struct model_object objects[MODEL_DEPTH_LIMIT];
    struct model_tool tools[MODEL_TOOL_LIMIT];
};

void model_request_begin(struct model_request *request, const struct policy *policy,
                         struct model_endpoint endpoint);
void model_request_read(struct model_request *request, struct slice data);
void model_request_finish(struct model_request *request);
/* Adds a tool to those that were found. */
void model_request_add(struct model_request *request, struct slice spelling, bool is_harmless);
