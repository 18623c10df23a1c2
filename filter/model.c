/* Inspects requests to model APIs for what they have the vendor do. See docs/models.md. */
#include "filter/model.h"

#include "filter/hold.h"
#include "filter/operation.h"
#include "policy/server_tool.h"

void *model_allocate(struct exchange *exchange, size_t size)
{
    charge_set(&exchange->pace.itself, exchange->pace.itself.bytes + size);
    return arena_array(&exchange->arena, 1, size);
}

static void explain(const struct exchange *exchange, const struct model_request *request,
                    struct slice name, struct buffer *reason)
{
    if (slice_is(name, SERVER_TOOL_OPAQUE_BODY))
        buffer_printf(reason, " (keyhole cannot read this request: %s)",
                      request->fault ? request->fault : "it names that tool");
    else if (slice_is(name, SERVER_TOOL_UNKNOWN_ENDPOINT))
        buffer_printf(reason, " (keyhole cannot tell what this path has the vendor do)");
    else if (slice_is(name, "file_url") || slice_is(name, "mcp") || slice_is(name, "webhook"))
        buffer_printf(reason, " (the vendor would contact a URL in the body)");
    if (server_tool_hides_others(name) &&
        services_restrict(exchange->policy, PROTOCOL_MODEL, &exchange->destination))
        buffer_printf(reason, ", and none can beside deny or ask, whose tools it could hide");
}

static struct operation operation_of(const struct model_tool *tool)
{
    return (struct operation){OPERATION_SERVER_TOOL, slice_of(tool->name),
                              .is_harmless = tool->is_harmless};
}

static struct decision decide(const struct exchange *exchange, const struct model_tool *tool)
{
    return server_tool_decide(exchange->policy, &exchange->request, operation_of(tool));
}

/* Rules are proposed from the log, so a refusal names only the tools that caused it. */
bool model_permits(struct exchange *exchange, struct model_request *request, struct buffer *reason)
{
    if (request->fault) {
        request->tool_count = size_min(request->tool_count, MODEL_TOOL_LIMIT - 1);
        model_request_add(request, SLICE(SERVER_TOOL_OPAQUE_BODY), false);
    }
    const struct model_tool *end = request->tools + request->tool_count;
    for (const struct model_tool *tool = request->tools; tool < end; tool++) {
        if (!decision_is_final(decide(exchange, tool)))
            continue;
        if (buffer_length(reason))
            operation_note(exchange, operation_of(tool));
        else if (!operation_permits(exchange, operation_of(tool), reason))
            explain(exchange, request, slice_of(tool->name), reason);
    }
    for (const struct model_tool *tool = request->tools; tool < end && !buffer_length(reason);
         tool++) {
        bool needs_no_rule = tool->is_harmless && !decide(exchange, tool).rule.length;
        exchange->names_urls |= needs_no_rule;
        if (needs_no_rule)
            operation_note(exchange, (struct operation){.kind = OPERATION_ALLOWED_URL,
                                                        .name = slice_of(tool->name)});
        else if (!operation_permits(exchange, operation_of(tool), reason))
            return false;
    }
    return buffer_length(reason) == 0;
}

/* Reads each piece as it comes, so that no turn of the loop takes long. */
static bool read_body(struct exchange *exchange, const struct http_head *head)
{
    struct model_request *request = exchange->model_request;
    bool is_whole = hold_whole_body(exchange, head, MODEL_REQUEST_LIMIT);
    if (exchange->state == EXCHANGE_ENDED)
        return false;
    model_request_read(request, slice_drop(hold_body(exchange), request->size.body_bytes));
    if (!is_whole)
        return hold_start_of_body(exchange, head, request->size.body_bytes + 1);
    if (request->size.body_bytes == 0)
        return true;
    model_request_finish(request);
    if (target_may_be_call(head->target) || request->size.max_output_tokens || request->entries)
        exchange->call = request->size;
    return true;
}

static bool inspect(struct exchange *exchange, struct http_head *head)
{
    if (!exchange->model_request) {
        enum model_api api = model_api_of(exchange->policy, &exchange->destination);
        if (api == MODEL_API_NONE || head->is_websocket)
            return true;
        struct model_endpoint endpoint = model_endpoint_of(api, head);
        if (endpoint.is_idle)
            return true;
        exchange->model_request = model_allocate(exchange, sizeof *exchange->model_request);
        model_request_begin(exchange->model_request, exchange->policy, endpoint);
    }
    struct model_request *request = exchange->model_request;
    if (head->has_body && !request->endpoint.obstacle && !read_body(exchange, head))
        return false;
    /* A conversation soon outgrows an approval request. If only a tool is in question, that will
     * do. */
    exchange->is_body_opaque |= !decision_asks(exchange->decision) &&
                                request->size.body_bytes > APPROVAL_REQUEST_BODY_LIMIT;
    SCOPED(buffer_free) struct buffer reason = {0};
    return model_permits(exchange, request, &reason) ||
           exchange_refuse(exchange, REFUSAL_DENIED, "%s", buffer_string(&reason));
}

const struct filter model_filter = {.head = inspect};
