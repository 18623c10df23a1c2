/*
 * Reads the tokens that a model's reply reports, for the audit record and for `tokens:` limits. It
 * only looks: every byte goes on at once. It runs before a piece is delivered, so a call is counted
 * by the time that its client can make the next.
 *
 * A call whose usage is not learned here is left to filter/limit.c, which charges its estimate
 * unless the status says that the origin refused it.
 */
#include "filter/limit.h"
#include "filter/record.h"
#include "lib/http/websocket.h"
#include "policy/model_api.h"
#include "policy/usage_reader.h"

struct meter {
    struct usage_reader reader; /* of the reply, or of a WebSocket's current message */
    struct websocket_parser frames;
    bool is_websocket;
    bool is_reading;
};

static bool prepare(struct exchange *exchange, struct http_head *head)
{
    if (!head || exchange->is_for_broker ||
        (model_api_of(exchange->policy, &exchange->destination) == MODEL_API_NONE &&
         !limit_counts_tokens(exchange)))
        return true;
    exchange->meter = arena_array(&exchange->arena, 1, sizeof *exchange->meter);
    http_ask_for_plain_reply(&head->fields, &exchange->arena);
    return true;
}

const struct filter meter_request_filter = {.head = prepare};

/* It counts a prompt's tokens, or is answered with a stored response, which was counted before. */
static bool is_free(const struct request *request)
{
    if (request->has_override)
        return false;
    if (!slice_is(request->method, "POST"))
        return !request->has_body;
    struct slice path = slice_before(request->target, '?');
    struct slice last = {0};
    struct slice parent = {0};
    for (struct slice segment, rest = path; slice_next(&rest, '/', &segment); last = segment)
        parent = last;
    return slice_is_alphanumeric(path, "/_-.:") &&
           (slice_is(last, "count_tokens") || slice_is(last, "input_tokens") ||
            slice_ends_with(last, SLICE(":countTokens")) || slice_is(last, "cancel") ||
            (slice_is(parent, "completions") && slice_starts_with(last, SLICE("chatcmpl-"))));
}

/* Any other reply, such as a transcript or a range, may be the model's own text from end to end. */
static bool is_readable(const struct http_head *head)
{
    const struct http_fields *fields = &head->fields;
    struct slice type = {0};
    struct slice coding = SLICE("identity");
    http_fields_count(fields, SLICE("Content-Type"), &type);
    type = slice_trim(slice_before(type, ';'));
    return head->status != 206 &&
           http_fields_count(fields, SLICE("Content-Encoding"), &coding) <= 1 &&
           slice_equal_fold(coding, SLICE("identity")) &&
           (!type.length || slice_equal_fold(type, SLICE("application/json")) ||
            slice_equal_fold(type, SLICE("text/event-stream")));
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct meter *meter = exchange->meter;
    if (!meter || http_is_interim(head) || head->status >= 300)
        return true;
    meter->is_websocket = head->is_websocket;
    if (!head->is_websocket && is_free(&exchange->request))
        limit_end_call(exchange, 0);
    else
        meter->is_reading = head->is_websocket || is_readable(head);
    return true;
}

/* Moves what the reader has found to the record. */
static uint64_t take_tokens(struct exchange *exchange)
{
    struct token_usage tokens = usage_tokens(&exchange->meter->reader);
    exchange->meter->reader = (struct usage_reader){0};
    record_tokens(exchange, tokens);
    return token_usage_total(tokens);
}

static void end_only_call(struct exchange *exchange)
{
    exchange->meter->is_reading = false;
    limit_end_call(exchange, take_tokens(exchange));
}

/* Each message is read by itself, since the events of several responses may come in any order. */
static void end_message(struct exchange *exchange)
{
    struct usage_reader *reader = &exchange->meter->reader;
    /* Otherwise a client could provoke an error, and so have an open call's reservation freed. */
    bool refuses_call = reader->is_error && !exchange->has_sent_non_call;
    if (reader->has_usage || refuses_call) {
        struct response_id id = reader->id;
        uint64_t total = take_tokens(exchange);
        limit_end_call(exchange, total);
        limit_note_response(exchange, &id, total);
        if (total)
            record_write_early(exchange);
    }
    *reader = (struct usage_reader){0};
}

static void read_frames(struct exchange *exchange, struct slice data)
{
    struct meter *meter = exchange->meter;
    while (meter->is_reading && data.length) {
        struct websocket_event event = websocket_parse(&meter->frames, &data);
        meter->is_reading = event.kind != WEBSOCKET_ERROR;
        if (event.kind == WEBSOCKET_PAYLOAD)
            usage_read(&meter->reader, event.payload);
        if (event.ends_message)
            end_message(exchange);
    }
}

static bool on_data(struct exchange *exchange, struct slice data)
{
    struct meter *meter = exchange->meter;
    if (!meter || !meter->is_reading)
        return true;
    if (meter->is_websocket)
        read_frames(exchange, data);
    else if (usage_read(&meter->reader, data))
        end_only_call(exchange);
    else
        limit_note_tokens(exchange, token_usage_total(usage_tokens(&meter->reader)));
    return true;
}

/* Gemini's streams have no last event. */
static bool on_finish(struct exchange *exchange, struct http_fields *trailers)
{
    struct meter *meter = exchange->meter;
    (void)trailers;
    if (meter && meter->is_reading && !meter->is_websocket && meter->reader.has_usage)
        end_only_call(exchange);
    return true;
}

/* The record of a reply that was cut short has what it had reported by then. */
static void on_end(struct exchange *exchange, struct failure *failure)
{
    (void)failure;
    if (exchange->meter)
        take_tokens(exchange);
}

const struct filter meter_filter = {on_head, on_data, on_finish, .end = on_end};
