#include "filter/limit.h"

#include <inttypes.h>

#include "worker/child_process.h"

struct tally {
    struct reservation *reservation;
    struct usage waiting; /* reserved and here, but yet to leave */
    uint64_t announced;   /* bytes that are reserved, and yet to come */
};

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
    struct failure failure = {.refusal = REFUSAL_LIMIT};
    struct buffer detail = {0};
    limit_describe(shortfall->unit, shortfall->amount, shortfall->period, &detail);
    buffer_printf(&detail, " for %.*s; ", SLICE_PRINT(shortfall->rule));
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

/* An exchange that began under a retired policy counts against the limits now in force. */
static struct account find_account(const struct exchange *exchange)
{
    const struct policy_context *successor =
        exchange->policy_context->is_retired
            ? policy_context_named(exchange->worker, exchange->policy->name)
            : NULL;
    const struct policy *policy = successor ? successor->policy : exchange->policy;
    limit_set limits = policy->limits ? limits_match(policy->limits, &exchange->request) : 0;
    return (struct account){policy, exchange->sandbox, limits};
}

/* Gives the tally a reservation for all that it has yet to send, in place of any that it had. */
static bool add_reservation(struct exchange *exchange, const struct account *account)
{
    struct tally *tally = exchange->tally;
    uint64_t now = clock_now();
    struct reservation *reservation =
        reservation_open(&exchange->worker->process->limiter, account, now);
    if (!reservation)
        return exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many limits are being counted");
    struct usage wanted = tally->waiting;
    wanted.of[UNIT_BYTES] += tally->announced;
    struct shortfall shortfall;
    bool fits = reservation_reserve(reservation, tally->reservation, wanted, now, &shortfall);
    reservation_close(tally->reservation);
    tally->reservation = reservation;
    if (!fits)
        tally->waiting = (struct usage){0};
    return fits || refuse(exchange, &shortfall);
}

static struct tally *begin(struct exchange *exchange)
{
    exchange->tally = arena_array(&exchange->arena, 1, sizeof *exchange->tally);
    return exchange->tally;
}

/* Reserves the request, its head and its declared length. */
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
    return add_reservation(exchange, &account);
}

void limit_spend(struct exchange *exchange)
{
    struct tally *tally = exchange->tally;
    if (!tally || !tally->reservation)
        return;
    reservation_spend(tally->reservation, tally->waiting, clock_now());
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
    if (bytes > expected &&
        !reservation_reserve(tally->reservation, NULL, more, clock_now(), &shortfall))
        return refuse(exchange, &shortfall);
    tally->announced -= expected;
    tally->waiting.of[UNIT_BYTES] += bytes;
    bool has_left = !tally->waiting.of[UNIT_REQUESTS];
    if (has_left)
        limit_spend(exchange);
    return true;
}

static void close_tally(struct exchange *exchange)
{
    if (exchange->tally)
        reservation_close(exchange->tally->reservation);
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
        if (slice_equal(account.policy->limits->items[__builtin_ctzll(rest)].rule.text, text))
            return arena_copy(&exchange->arena, text);
    }
    return (struct slice){0};
}

static bool on_data(struct exchange *exchange, struct slice data)
{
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
