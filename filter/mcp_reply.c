/* Leaves what the rules refuse out of an MCP endpoint's lists. */
#include "filter/mcp.h"
#include "filter/operation.h"

static bool begin_editing(struct exchange *exchange, struct http_head *head)
{
    struct mcp_exchange *mcp = exchange->mcp;
    if (!mcp || !mcp->may_get_list || head->status != 200 || !head->has_body)
        return true;
    if (!declares_plain_text(&head->fields))
        return exchange_refuse(exchange, REFUSAL_ORIGIN_MALFORMED,
                               "its MCP reply is compressed or not in UTF-8");
    struct slice type = {0};
    http_fields_count(&head->fields, SLICE("Content-Type"), &type);
    type = slice_trim(slice_before(type, ';'));
    mcp->editor =
        (struct mcp_list){operation_services(exchange, PROTOCOL_MCP),
                          .is_event_stream = slice_equal_fold(type, SLICE("text/event-stream"))};
    mcp->is_editing = true;
    head->length = HTTP_LENGTH_UNKNOWN;
    http_fields_remove(&head->fields, FIELD_CONTENT_LENGTH);
    return true;
}

static bool edit(struct exchange *exchange, struct slice data)
{
    struct mcp_exchange *mcp = exchange->mcp;
    if (!mcp || !mcp->is_editing)
        return true;
    SCOPED(buffer_free) struct buffer edited = {0};
    mcp_list_edit(&mcp->editor, data, &edited);
    if (mcp_charge(exchange, mcp->editor.entry.capacity) && buffer_length(&edited))
        chain_reply_data(exchange, PHASE_METER, buffer_slice(&edited));
    return false;
}

const struct filter mcp_reply_filter = {.head = begin_editing, .data = edit};
