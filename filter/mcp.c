/*
 * Inspects requests to a host under `mcp`. An endpoint takes only messages that can be read
 * exactly, and their operations are judged. The rest of the host takes no call at all.
 */
#include "filter/mcp.h"

#include "filter/hold.h"
#include "filter/operation.h"
#include "lib/base/encoding.h"
#include "policy/path.h"
#include "policy/query.h"

#define JSON SLICE("application/json")

enum {
    BODY_LIMIT = 8 * 1024 * 1024, /* twice what the official SDK's server takes */
    SHORT_BODY = 1024 * 1024,
    /* JSON-RPC 2.0 section 5.1 gives the first, and leaves the second to applications. */
    CODE_UNKNOWN_METHOD = -32601,
    CODE_REFUSED = -31403,
};

static bool deny(struct exchange *exchange, const char *cause)
{
    return exchange_refuse(exchange, REFUSAL_DENIED, "keyhole checks MCP on this host, and %s",
                           cause);
}

static struct slice query_of(struct slice target)
{
    return slice_drop(target, slice_find(target, '?') + 1);
}

static bool query_has_message(struct slice target)
{
    struct slice query = query_of(target);
    return query_may_name(query, SLICE("method")) || query_may_name(query, SLICE("params")) ||
           mcp_search_query(target);
}

const char *mcp_read_held(struct exchange *exchange, const struct http_head *head,
                          struct mcp_message *message)
{
    const char *flaw = mcp_message_read(hold_body(exchange), &exchange->arena, message);
    if (!flaw && !(mcp_message_agrees(message, &head->fields) &&
                   mcp_message_agrees(message, hold_trailers(exchange))))
        return "its Mcp-Method or Mcp-Name header disagrees with its body";
    return flaw;
}

static bool check_operations(struct exchange *exchange, const struct mcp_message *message)
{
    for (size_t i = 0; i < message->operation_count; i++) {
        if (message->operations[i].kind == OPERATION_METHOD)
            operation_note(exchange, message->operations[i]);
        else if (!operation_check(exchange, message->operations[i]))
            return false;
    }
    return true;
}

bool mcp_charge(struct exchange *exchange, size_t size)
{
    return charge_try(&exchange->mcp->memory, size, BUDGET_KEEP) ||
           exchange_refuse(exchange, REFUSAL_OVERLOADED,
                           "this client's transfers fill its share of --memory");
}

static bool check_message(struct exchange *exchange, struct http_head *head)
{
    struct mcp_message *message = &exchange->mcp->message;
    if (!slice_is(head->method, "POST") || !declares_plain_json(&head->fields, JSON))
        return deny(exchange, "a message is a POST of application/json, uncompressed and in UTF-8");
    if (!hold_whole_body(exchange, head, BODY_LIMIT))
        return false;
    const char *flaw = mcp_read_held(exchange, head, message);
    if (flaw)
        return deny(exchange, flaw);
    return mcp_charge(exchange, message->operation_count * OPERATION_NAME_LIMIT) &&
           check_operations(exchange, message) &&
           (message->is_known || deny(exchange, "does not know this method"));
}

static bool check_endpoint(struct exchange *exchange, struct http_head *head)
{
    struct mcp_exchange *mcp = exchange->mcp;
    if (query_has_message(head->target))
        return deny(exchange, "a message belongs in the body, not in the URL");
    if (head->has_body && !check_message(exchange, head))
        return false;
    if (!head->has_body && !mcp_message_agrees(&mcp->message, &head->fields))
        return deny(exchange, "it has an Mcp-Method or Mcp-Name header but no body");

    mcp->may_get_list = mcp->message.wants_list || slice_is(head->method, "GET");
    if (mcp->may_get_list) {
        http_ask_for_plain_reply(&head->fields, &exchange->arena);
        http_fields_drop(&head->fields, SLICE("Range"));
    }
    return true;
}

/*
 * git compresses a long fetch request. The path alone is no proof of one, since some MCP servers
 * answer at every path below their own. They do insist on the type of JSON.
 */
bool mcp_can_search(const struct http_head *head)
{
    struct slice path = slice_before(head->target, '?');
    return !head->has_body || declares_plain_text(&head->fields) ||
           (slice_ends_with(path, SLICE("/git-upload-pack")) && path_is_plain(path) &&
            declares_type(&head->fields, SLICE("application/x-git-upload-pack-request")));
}

/* Any other body may be a stream whose client waits for a reply before it sends more. */
bool mcp_hold_if_short(struct exchange *exchange, const struct http_head *head)
{
    return !head->has_body ||
           (head->length > SHORT_BODY && !declares_plain_json(&head->fields, JSON)) ||
           hold_start_of_body(exchange, head, SHORT_BODY);
}

/* It is read if it is whole, so that the agent and the log are told which call was refused. */
static bool refuse_stray_call(struct exchange *exchange)
{
    struct mcp_message *message = &exchange->mcp->message;
    if (exchange->hold && hold_is_whole(exchange) &&
        !mcp_message_read(hold_body(exchange), &exchange->arena, message)) {
        for (size_t i = 0; i < message->operation_count; i++)
            operation_note(exchange, message->operations[i]);
    }
    exchange->record.rule = (struct slice){0};
    return deny(exchange, "this URL is not listed under mcp");
}

static bool check_other_path(struct exchange *exchange, const struct http_head *head)
{
    if (!mcp_can_search(head))
        return deny(exchange, "cannot search this body; send it uncompressed and in UTF-8");
    if (!mcp_hold_if_short(exchange, head))
        return false;
    return (mcp_message_agrees(&exchange->mcp->message, &head->fields) &&
            !mcp_search_query(head->target)) ||
           refuse_stray_call(exchange);
}

static bool inspect(struct exchange *exchange, struct http_head *head)
{
    if (!exchange->mcp) {
        if (!services_on_host(exchange->policy, PROTOCOL_MCP, &exchange->destination))
            return true;
        exchange->mcp = arena_array(&exchange->arena, 1, sizeof *exchange->mcp);
        exchange->mcp->memory.account = exchange->pace.itself.account;
        exchange->mcp->is_for_endpoint = operation_services(exchange, PROTOCOL_MCP) != NULL;
    }
    if (head->is_websocket)
        return deny(exchange, "cannot do that in a WebSocket");
    return exchange->mcp->is_for_endpoint ? check_endpoint(exchange, head)
                                          : check_other_path(exchange, head);
}

/* The piece that completes the method's name is never sent, so the origin has no whole call. */
static bool search_body(struct exchange *exchange, struct slice data)
{
    struct mcp_exchange *mcp = exchange->mcp;
    if (!mcp || mcp->is_for_endpoint)
        return true;
    mcp_search_body(&mcp->search, data);
    return !mcp->search.has_call || refuse_stray_call(exchange);
}

static void answer_refusal(struct exchange *exchange, struct failure *failure)
{
    const struct mcp_message *message = exchange->mcp ? &exchange->mcp->message : NULL;
    if (!message || !message->id.length ||
        (failure->refusal != REFUSAL_DENIED && failure->refusal != REFUSAL_NOT_APPROVED))
        return;
    /* The old HTTP+SSE transport reads a POST's reply only if the status is an error. */
    if (query_may_name(query_of(exchange->request.target), SLICE("sessionId")))
        return;
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer body = {0};
    buffer_printf(&text, "keyhole refused this request (%s): %.*s", refusal_code(failure->refusal),
                  SLICE_PRINT(failure->detail));
    buffer_printf(&body, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"error\":{\"code\":%d,\"message\":",
                  SLICE_PRINT(message->id), message->is_known ? CODE_REFUSED : CODE_UNKNOWN_METHOD);
    encode_json_string(&body, buffer_slice(&text));
    buffer_append(&body, SLICE("}}"));
    operation_answer(exchange, failure->refusal, JSON, buffer_slice(&body));
}

static void release(struct exchange *exchange)
{
    if (!exchange->mcp)
        return;
    buffer_free(&exchange->mcp->editor.entry);
    charge_set(&exchange->mcp->memory, 0);
}

const struct filter mcp_filter = {
    .head = inspect, .data = search_body, .end = answer_refusal, .release = release};
