/*
 * Names the operations of a JSON-RPC request that `mcp` does not list, if the operator is asked
 * about it or only learning allows it. It refuses nothing.
 */
#include <inttypes.h>
#include <sodium.h>

#include "filter/hold.h"
#include "filter/mcp.h"
#include "filter/operation.h"

/* An answer for the run goes by the operations, so this one is like no other. */
static void note_unreadable(struct exchange *exchange)
{
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    const char *name = arena_format(&exchange->arena, "(unreadable, %016" PRIx64 ")", number);
    operation_note(exchange, (struct operation){OPERATION_METHOD, .name = slice_of(name)});
}

static void note_held_message(struct exchange *exchange, const struct http_head *head)
{
    struct mcp_search search = {0};
    struct mcp_message message = {0};
    mcp_search_body(&search, hold_body(exchange));
    bool is_plain = mcp_can_search(head);
    if (is_plain && !search.has_call && !search.has_version &&
        mcp_message_agrees(&message, &head->fields))
        return;
    if (is_plain && hold_is_whole(exchange) && !mcp_read_held(exchange, head, &message)) {
        for (size_t i = 0; i < message.operation_count; i++)
            operation_note(exchange, message.operations[i]);
    } else if (exchange_needs_approval(exchange)) {
        note_unreadable(exchange);
    }
}

static bool note(struct exchange *exchange, struct http_head *head)
{
    bool asks = exchange_needs_approval(exchange);
    if (!head || !(asks || exchange->decision.is_learned) || exchange->is_body_opaque ||
        (exchange->mcp && exchange->mcp->is_for_endpoint))
        return true;
    if (!(asks ? hold_for_approval(exchange, head) : mcp_hold_if_short(exchange, head)))
        return false;
    if (exchange->hold)
        note_held_message(exchange, head);
    return true;
}

const struct filter mcp_note_filter = {.head = note};
