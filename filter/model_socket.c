/*
 * Inspects a WebSocket to a model API. Each message from the client is held until it is whole, and
 * judged as a body is. Its frames then go on as they came.
 */
#include "filter/limit.h"
#include "filter/model.h"
#include "filter/review.h"
#include "lib/base/encoding.h"
#include "lib/http/websocket.h"

enum {
    PIECE_SIZE = 256 * 1024, /* of a message, as it goes to the origin */
    POLICY_VIOLATION = 1008, /* RFC 6455 section 7.4.1 */
};

static const struct slice extensions = SLICE_INIT("Sec-WebSocket-Extensions");

struct model_socket {
    struct exchange *exchange;
    struct websocket_parser up;
    struct websocket_parser down;
    bool is_open; /* the origin has switched, and its frames make sense */
    bool has_refused;
    struct buffer held;
    size_t judged; /* the bytes at the start of `held` that may go */
    struct charge charge;
    struct task resumption;
    struct model_request message;
};

static bool refuse(struct exchange *exchange, enum refusal refusal, const char *detail)
{
    exchange->model_socket->has_refused = true;
    return exchange_survives(exchange, failure_of(refusal, detail));
}

static void send_judged(struct model_socket *socket)
{
    struct exchange *exchange = socket->exchange;
    if (!socket->judged)
        return;
    while (socket->judged && exchange->origin.peer && !exchange->origin.paused) {
        struct slice piece =
            slice_take(buffer_slice(&socket->held), size_min(socket->judged, PIECE_SIZE));
        buffer_consume(&socket->held, piece.length);
        socket->judged -= piece.length;
        exchange_pass_data(exchange, PHASE_LIMIT, piece);
    }
    if (!socket->judged)
        buffer_shrink(&socket->held);
    charge_set(&socket->charge, socket->held.end);
}

static void resume(struct task *task)
{
    send_judged(CONTAINER_OF(task, struct model_socket, resumption));
}

static bool on_handshake(struct exchange *exchange, struct http_head *head)
{
    enum model_api api =
        head->is_websocket ? model_api_of(exchange->policy, &exchange->destination) : 0;
    if (api == MODEL_API_NONE)
        return true;
    struct model_socket *socket = model_allocate(exchange, sizeof *socket);
    exchange->model_socket = socket;
    exchange->on_room = &socket->resumption;
    socket->exchange = exchange;
    socket->up.is_masked = true;
    socket->charge.account = exchange->pace.itself.account;
    socket->resumption.run = resume;
    http_fields_drop(&head->fields, extensions);

    struct model_endpoint endpoint = model_endpoint_of(api, head);
    model_request_begin(&socket->message, exchange->policy, endpoint);
    SCOPED(buffer_free) struct buffer reason = {0};
    if (!model_permits(exchange, &socket->message, &reason))
        return refuse(exchange, REFUSAL_DENIED, buffer_string(&reason));
    endpoint.is_unknown = false;
    endpoint.obstacle = NULL;
    model_request_begin(&socket->message, exchange->policy, endpoint);
    return true;
}

static bool judge_message(struct exchange *exchange, struct model_request *message)
{
    model_request_finish(message);
    /* An approval of the handshake does not cover a tool that has an ask rule of its own. */
    struct decision handshake = exchange->decision;
    exchange->decision.refusal = REFUSAL_NONE;
    SCOPED(buffer_free) struct buffer reason = {0};
    bool is_permitted = model_permits(exchange, message, &reason);
    bool asks = decision_asks(exchange->decision);
    exchange->decision = handshake;
    if (!is_permitted)
        return refuse(exchange, REFUSAL_DENIED, buffer_string(&reason));
    if (asks)
        return refuse(exchange, REFUSAL_NOT_APPROVED,
                      "keyhole cannot ask about a server tool on a WebSocket; send it over HTTP");
    exchange->has_sent_non_call |= !message->is_call;
    return exchange_survives(exchange, review_exchange(exchange)) &&
           (message->is_call ? limit_begin_call(exchange, message->size)
                             : limit_check_tokens(exchange));
}

static void read_payload(struct model_socket *socket, struct websocket_event event)
{
    char plain[1024];
    for (struct slice piece; (piece = slice_take(event.payload, sizeof plain)).length;) {
        websocket_unmask(&socket->up, piece, event.offset, plain);
        model_request_read(&socket->message, slice_bytes(plain, piece.length));
        event.payload = slice_drop(event.payload, piece.length);
        event.offset += piece.length;
    }
}

/* A control frame within a message waits with it. */
static bool take_event(struct model_socket *socket, struct websocket_event event, size_t end)
{
    struct exchange *exchange = socket->exchange;
    if (event.kind == WEBSOCKET_ERROR)
        return refuse(exchange, REFUSAL_MALFORMED, event.fault);
    if (end - socket->judged + socket->up.remaining > MODEL_REQUEST_LIMIT)
        return refuse(exchange, REFUSAL_BODY_TOO_LARGE, "a message may have at most 256 MiB");
    if (event.kind == WEBSOCKET_PAYLOAD)
        read_payload(socket, event);
    if (event.ends_message) {
        if (!judge_message(exchange, &socket->message))
            return false;
        model_request_begin(&socket->message, exchange->policy, socket->message.endpoint);
    }
    if (event.ends_message || (event.kind == WEBSOCKET_CONTROL && !socket->up.in_message))
        socket->judged = end;
    return true;
}

static bool on_client_data(struct exchange *exchange, struct slice data)
{
    struct model_socket *socket = exchange->model_socket;
    if (!socket)
        return true;
    if (!charge_try(&socket->charge, socket->held.end + data.length, BUDGET_KEEP))
        return exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many bodies are waiting");
    buffer_append_bulk(&socket->held, data);
    while (data.length && exchange->state != EXCHANGE_ENDED) {
        struct websocket_event event = websocket_parse(&socket->up, &data);
        if (take_event(socket, event, buffer_length(&socket->held) - data.length))
            send_judged(socket);
    }
    return false;
}

static void write_frame(struct buffer *output, enum websocket_opcode opcode, struct slice payload)
{
    websocket_write_header(output, (struct websocket_frame){opcode, true, payload.length});
    buffer_append(output, payload);
}

/* With any status but 400, Codex tries again. Gemini's clients show the close frame. */
static void write_refusal(const struct exchange *exchange, const struct failure *failure,
                          struct buffer *output)
{
    const char *code = refusal_code(failure->refusal);
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "keyhole refused this message (%s): ", code);
    encode_ascii(&text, failure->detail, SLICE(""));

    SCOPED(buffer_free) struct buffer payload = {0};
    if (failure_clears_soon(*failure))
        buffer_printf(&payload,
                      "{\"type\":\"error\",\"status\":429,\"headers\":{\"retry-after\":\"%u\"},"
                      "\"error\":{\"type\":\"rate_limit_error\",",
                      (unsigned)failure->retry_after);
    else
        buffer_append(&payload, SLICE("{\"type\":\"error\",\"status\":400,"
                                      "\"error\":{\"type\":\"invalid_request_error\","));
    buffer_printf(&payload, "\"code\":\"%s\",\"message\":", code);
    encode_json_string(&payload, buffer_slice(&text));
    buffer_append(&payload, SLICE("}}"));
    if (model_api_of(exchange->policy, &exchange->destination) != MODEL_API_GEMINI)
        write_frame(output, WEBSOCKET_TEXT, buffer_slice(&payload));

    buffer_clear(&payload);
    buffer_put_u16(&payload, POLICY_VIOLATION);
    buffer_append(&payload, buffer_slice(&text));
    write_frame(output, WEBSOCKET_CLOSE,
                slice_take(buffer_slice(&payload), WEBSOCKET_CONTROL_LIMIT));
}

/* Within one of the origin's messages there is no place for ours, so the client is only cut off. */
static void on_end(struct exchange *exchange, struct failure *failure)
{
    struct model_socket *socket = exchange->model_socket;
    if (!socket || !(socket->has_refused || failure->refusal == REFUSAL_LIMIT) ||
        !socket->is_open || socket->down.in_message || !websocket_is_between_frames(&socket->down))
        return;
    SCOPED(buffer_free) struct buffer frames = {0};
    write_refusal(exchange, failure, &frames);
    http_send_data(&exchange->client, buffer_slice(&frames));
    http_send_finish(&exchange->client, &(struct http_fields){0});
}

static void on_release(struct exchange *exchange)
{
    struct model_socket *socket = exchange->model_socket;
    if (!socket)
        return;
    task_cancel(&socket->resumption);
    charge_set(&socket->charge, 0);
    buffer_free(&socket->held);
}

const struct filter model_socket_filter = {on_handshake, on_client_data, .end = on_end,
                                           .release = on_release};

static bool on_reply(struct exchange *exchange, struct http_head *head)
{
    if (!exchange->model_socket || !head->is_websocket)
        return true;
    /* RFC 6455 section 4.1: none was offered. */
    if (http_fields_count(&head->fields, extensions, NULL))
        return exchange_refuse(exchange, REFUSAL_ORIGIN_MALFORMED,
                               "its WebSocket extension would hide the client's messages");
    exchange->model_socket->is_open = true;
    return true;
}

static bool on_origin_data(struct exchange *exchange, struct slice data)
{
    struct model_socket *socket = exchange->model_socket;
    while (socket && socket->is_open && data.length)
        socket->is_open = websocket_parse(&socket->down, &data).kind != WEBSOCKET_ERROR;
    return true;
}

static bool on_origin_finish(struct exchange *exchange, struct http_fields *trailers)
{
    (void)trailers;
    if (exchange->model_socket)
        exchange->model_socket->is_open = false;
    return true;
}

const struct filter model_socket_reply_filter = {on_reply, on_origin_data,
                                                 .finish = on_origin_finish};
