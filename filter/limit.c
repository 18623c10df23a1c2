#include "filter/limit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "policy/model_api.h"
#include "worker/child_process.h"

enum {
    OPEN_CALL_LIMIT = 64,         /* on one WebSocket */
    UNSTATED_INPUT = 1000 * 1000, /* tokens; about the most that a model can read */
};

/* A model call whose final usage has yet to come. A reload leaves it with the limits it had. */
struct call {
    struct link link;
    struct reservation *reservation;
    uint64_t estimate; /* what is left of it */
};

struct tally {
    struct reservation *reservation;
    struct usage waiting; /* reserved and here, but yet to leave */
    uint64_t announced;   /* bytes that are reserved, and yet to come */
    bool counts_tokens;
    bool has_called; /* on a WebSocket: the handshake's request is used up */
    struct list calls;
    struct response_id last_response; /* on a WebSocket */
    uint64_t last_response_tokens;
    uint64_t noted; /* tokens that are charged already, of the call that will end next */
};

static uint64_t now(void)
{
    return audit_clock() / 1000;
}

static uint64_t measure_fields(const struct http_fields *fields)
{
    uint64_t size = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind != FIELD_HOST)
            size += fields->items[i].name.length + fields->items[i].value.length;
    }
    return size;
}

/* Only text that the client chose, so that the proxy and the broker agree in any HTTP version. */
static uint64_t measure_head(const struct exchange *exchange, const struct http_head *head)
{
    uint64_t size = exchange->destination.host_length;
    if (head)
        size += head->method.length + head->target.length + measure_fields(&head->fields);
    return size;
}

static bool refuse(struct exchange *exchange, const struct shortfall *shortfall)
{
    if (shortfall->cause == SHORTFALL_NO_COUNTS)
        return exchange_survives(exchange, failure_of(REFUSAL_COUNTS_FAILED, NULL));
    struct failure failure = {.refusal = REFUSAL_LIMIT};
    struct buffer detail = {0};
    limit_describe(shortfall->unit, shortfall->amount, shortfall->period, &detail);
    buffer_printf(&detail, " for %.*s; ", SLICE_PRINT(shortfall->rule));
    if (shortfall->cause == SHORTFALL_OPEN_CALLS)
        buffer_append(&detail, SLICE("calls that are still open may need the rest; "));
    if (shortfall->wait == RATE_LIMITER_NEVER) {
        buffer_append(&detail, SLICE("this request alone is larger"));
    } else {
        failure.retry_after = (uint32_t)((shortfall->wait + 999) / 1000);
        buffer_printf(&detail, "try again in %" PRIu32 " s", failure.retry_after);
    }
    failure.detail = buffer_slice(&detail);
    exchange->record.rule = arena_copy(&exchange->arena, shortfall->rule);
    exchange_end(exchange, failure);
    buffer_free(&detail);
    return false;
}

/* A call on a WebSocket does what a POST does, so a rule about POST must not miss it. */
static limit_set match(const struct policy *policy, struct request request)
{
    limit_set matches = limits_match(policy->limits, &request);
    if (!request.is_websocket)
        return matches;
    bool is_model = model_api_of(policy, request.destination) != MODEL_API_NONE;
    request.method = SLICE("POST");
    request.is_websocket = false;
    for (limit_set rest = limits_match(policy->limits, &request); rest; rest &= rest - 1) {
        if (is_model || limits_first(policy->limits, rest)->amounts[UNIT_TOKENS])
            matches |= rest & -rest;
    }
    return matches;
}

/* An exchange that began under a retired policy counts against the limits now in force. */
static struct account find_account(const struct exchange *exchange)
{
    const struct policy_context *successor =
        exchange->policy_context->is_retired
            ? policy_context_named(exchange->worker, exchange->policy->name)
            : NULL;
    const struct policy *policy = successor ? successor->policy : exchange->policy;
    /* A session has no file of counts: the proxy counts its connection. */
    limit_set limits = policy->limits && !child_is_session(exchange->worker->process->type->kind)
                           ? match(policy, exchange->request)
                           : 0;
    return (struct account){policy, exchange->tenant ? exchange->sandbox : SLICE(""), limits};
}

static bool limits_unit(const struct account *account, enum unit unit)
{
    for (limit_set rest = account->limits; rest; rest &= rest - 1) {
        if (limits_first(account->policy->limits, rest)->amounts[unit])
            return true;
    }
    return false;
}

/* Gives the tally a reservation for all that it has yet to send, in place of any that it had. */
static bool add_reservation(struct exchange *exchange, const struct account *account)
{
    struct tally *tally = exchange->tally;
    struct reservation *reservation =
        reservation_open(&exchange->worker->process->limiter, account);
    struct usage wanted = tally->waiting;
    wanted.of[UNIT_BYTES] += tally->announced;
    struct shortfall shortfall;
    bool fits = reservation_reserve(reservation, tally->reservation, wanted, now(), &shortfall);
    reservation_close(tally->reservation, now());
    tally->reservation = reservation;
    tally->counts_tokens = !exchange->is_for_broker && limits_unit(account, UNIT_TOKENS);
    if (!fits)
        tally->waiting = (struct usage){0};
    return fits || refuse(exchange, &shortfall);
}

static struct tally *begin(struct exchange *exchange)
{
    exchange->tally = arena_array(&exchange->arena, 1, sizeof *exchange->tally);
    return exchange->tally;
}

static void close_call(struct call *call)
{
    list_remove(&call->link);
    reservation_close(call->reservation, now());
    free(call);
}

static uint64_t estimate_stored_input(const struct tally *tally, const struct call_size *size)
{
    if (size->has_stored_input)
        return UNSTATED_INPUT;
    if (!size->previous.text[0])
        return 0;
    bool is_known = strcmp(size->previous.text, tally->last_response.text) == 0;
    return is_known ? tally->last_response_tokens : UNSTATED_INPUT;
}

static bool open_call(struct exchange *exchange, uint64_t requests, struct call_size size)
{
    struct tally *tally = exchange->tally;
    if (tally->calls.count == OPEN_CALL_LIMIT)
        return exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many model calls are open");
    struct account account = find_account(exchange);
    struct call *call = allocate(sizeof *call);
    call->reservation = reservation_open(&exchange->worker->process->limiter, &account);
    size.body_bytes += estimate_stored_input(tally, &size);
    call->estimate = call_estimate(size);
    struct usage wanted = {.of[UNIT_REQUESTS] = requests, .of[UNIT_TOKENS] = call->estimate};
    struct shortfall shortfall;
    bool fits = reservation_reserve(call->reservation, NULL, wanted, now(), &shortfall) ||
                refuse(exchange, &shortfall);
    if (fits)
        reservation_spend(call->reservation, (struct usage){.of[UNIT_REQUESTS] = requests}, now());
    if (fits && tally->counts_tokens)
        list_append(&tally->calls, &call->link);
    else
        close_call(call);
    return fits;
}

bool limit_check_tokens(struct exchange *exchange)
{
    struct shortfall shortfall;
    return !limit_counts_tokens(exchange) ||
           reservation_has_tokens(exchange->tally->reservation, now(), &shortfall) ||
           refuse(exchange, &shortfall);
}

static bool reserve_tokens(struct exchange *exchange, const struct http_head *head)
{
    /* A tunnel rule that overlaps such a limit is a policy error, so this is a second guard. */
    if (!head)
        return exchange_refuse(exchange, REFUSAL_DENIED, "a tunnel's tokens cannot be counted");
    struct call_size size = exchange->call;
    if (size.body_bytes || size.choices)
        return open_call(exchange, 0, size);
    if (head->is_websocket)
        return limit_check_tokens(exchange);
    if (!head->has_body)
        return true;
    size.body_bytes = head->length == HTTP_LENGTH_UNKNOWN ? UNSTATED_INPUT : head->length;
    return target_may_be_call(head->target) ? open_call(exchange, 0, size)
                                            : limit_check_tokens(exchange);
}

/* Reserves the request, its head, its declared length and its tokens. */
static bool on_head(struct exchange *exchange, struct http_head *head)
{
    struct account account = find_account(exchange);
    if (!account.limits)
        return true;
    struct tally *tally = begin(exchange);
    tally->waiting.of[UNIT_REQUESTS] = 1;
    tally->waiting.of[UNIT_BYTES] = measure_head(exchange, head);
    if (head && head->has_body && head->length != HTTP_LENGTH_UNKNOWN)
        tally->announced = head->length;
    return add_reservation(exchange, &account) &&
           (!tally->counts_tokens || reserve_tokens(exchange, head));
}

bool limit_begin_call(struct exchange *exchange, struct call_size size)
{
    struct tally *tally = exchange->tally;
    if (!tally)
        return true;
    uint64_t requests = tally->has_called;
    tally->has_called = true;
    return open_call(exchange, requests, size);
}

bool limit_counts_bytes(const struct exchange *exchange)
{
    struct account account = find_account(exchange);
    return limits_unit(&account, UNIT_BYTES);
}

bool limit_counts_tokens(const struct exchange *exchange)
{
    return exchange->tally && exchange->tally->counts_tokens;
}

/*
 * A client can have calls end out of order. Whichever it is, the smallest estimate goes first, so
 * that those that are left still cover the calls that are.
 */
static struct call *next_to_end(const struct tally *tally)
{
    struct call *smallest = NULL;
    LIST_EACH (link, &tally->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        if (!smallest || call->estimate < smallest->estimate)
            smallest = call;
    }
    return smallest;
}

static void spend_tokens(struct reservation *reservation, uint64_t tokens)
{
    reservation_spend(reservation, (struct usage){.of[UNIT_TOKENS] = tokens}, now());
}

void limit_note_tokens(struct exchange *exchange, uint64_t tokens)
{
    struct tally *tally = exchange->tally;
    if (!limit_counts_tokens(exchange) || tokens <= tally->noted)
        return;
    uint64_t more = tokens - tally->noted;
    tally->noted = tokens;
    struct call *call = next_to_end(tally);
    spend_tokens(call ? call->reservation : tally->reservation, more);
    if (call)
        call->estimate -= more < call->estimate ? more : call->estimate;
}

void limit_end_call(struct exchange *exchange, uint64_t tokens)
{
    if (!limit_counts_tokens(exchange))
        return;
    struct tally *tally = exchange->tally;
    limit_note_tokens(exchange, tokens);
    tally->noted = 0;
    struct call *call = next_to_end(tally);
    if (call)
        close_call(call);
}

void limit_note_response(struct exchange *exchange, const struct response_id *id, uint64_t tokens)
{
    if (!limit_counts_tokens(exchange) || !tokens)
        return;
    exchange->tally->last_response = *id;
    exchange->tally->last_response_tokens = tokens;
}

void limit_spend(struct exchange *exchange)
{
    struct tally *tally = exchange->tally;
    if (!tally || !tally->reservation)
        return;
    reservation_spend(tally->reservation, tally->waiting, now());
    tally->waiting = (struct usage){0};
}

bool limit_take(struct exchange *exchange, uint64_t bytes)
{
    struct tally *tally = exchange->tally;
    if (!tally || !bytes)
        return true;
    uint64_t expected = bytes < tally->announced ? bytes : tally->announced;
    struct usage more = {.of[UNIT_BYTES] = bytes - expected};
    struct shortfall shortfall;
    if (bytes > expected && !reservation_reserve(tally->reservation, NULL, more, now(), &shortfall))
        return refuse(exchange, &shortfall);
    tally->announced -= expected;
    tally->waiting.of[UNIT_BYTES] += bytes;
    bool has_left = !tally->waiting.of[UNIT_REQUESTS];
    if (has_left)
        limit_spend(exchange);
    return true;
}

/* After a gateway's 502 or 504, the model may be at work still. 529 is Anthropic's "overloaded". */
static bool may_be_billed(const struct exchange *exchange)
{
    unsigned status = exchange->record.status;
    return exchange->report.sent &&
           (status < 300 || (status > 500 && status != 503 && status != 529));
}

static void close_tally(struct exchange *exchange)
{
    struct tally *tally = exchange->tally;
    if (!tally)
        return;
    LIST_EACH (link, &tally->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        if (may_be_billed(exchange))
            spend_tokens(call->reservation, call->estimate);
        close_call(call);
    }
    reservation_close(tally->reservation, now());
    exchange->tally = NULL;
}

void limit_review(struct exchange *exchange)
{
    if (!exchange->policy_context->is_retired || !chain_has_passed(exchange, PHASE_LIMIT))
        return;
    struct account account = find_account(exchange);
    if (!account.limits) {
        close_tally(exchange);
        return;
    }
    /* It has reserved no tokens, and nothing may be reading its usage. */
    bool may_call = exchange->request.is_websocket || exchange->request.has_body;
    if (may_call && !exchange->is_for_broker && limits_unit(&account, UNIT_TOKENS) &&
        !limit_counts_tokens(exchange)) {
        exchange_refuse(exchange, REFUSAL_DENIED,
                        "it began before the policy gained a limit on its tokens; send it again");
        return;
    }
    if (!exchange->tally && exchange->state != EXCHANGE_FORWARDED)
        begin(exchange)->waiting = (struct usage){{1, exchange->record.bytes_up}};
    else if (!exchange->tally)
        begin(exchange);
    add_reservation(exchange, &account);
}

struct slice limit_find_rule(struct exchange *exchange, struct slice text)
{
    struct account account =
        exchange->request.destination ? find_account(exchange) : (struct account){0};
    for (limit_set rest = account.limits; rest; rest &= rest - 1) {
        if (slice_equal(limits_first(account.policy->limits, rest)->rule.text, text))
            return arena_copy(&exchange->arena, text);
    }
    return (struct slice){0};
}

static bool on_data(struct exchange *exchange, struct slice data)
{
    /* On a WebSocket whose messages nobody reads, any of them may be a call. */
    if (exchange->request.is_websocket && !exchange->model_socket && !limit_check_tokens(exchange))
        return false;
    return limit_take(exchange, data.length);
}

static bool on_finish(struct exchange *exchange, struct http_fields *trailers)
{
    return !exchange->tally || limit_take(exchange, measure_fields(trailers));
}

/* A delegated request counts unless the broker says that it never left. */
static void on_end(struct exchange *exchange, struct failure *failure)
{
    if (exchange->delegated && !failure->is_unsent)
        limit_spend(exchange);
    close_tally(exchange);
}

const struct filter limit_filter = {on_head, on_data, on_finish, .end = on_end};
