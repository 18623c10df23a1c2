#include "filter/meter.h"

#include <inttypes.h>

#include "worker/child_process.h"

struct meter {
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

/* The text that the client chose, which is the same in the proxy and the broker and in any version
 * of HTTP. */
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

/* An exchange of a retired policy context answers to the limits of its successor. */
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

/* Gives the meter a reservation for all that it has yet to send, in place of any that it had. */
static bool add_reservation(struct exchange *exchange, const struct account *account)
{
    struct meter *meter = exchange->meter;
    uint64_t now = clock_now();
    struct reservation *reservation =
        reservation_open(&exchange->worker->process->limiter, account, now);
    if (!reservation)
        return exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many limits are being counted");
    struct usage wanted = meter->waiting;
    wanted.of[UNIT_BYTES] += meter->announced;
    struct shortfall shortfall;
    bool fits = reservation_reserve(reservation, meter->reservation, wanted, now, &shortfall);
    reservation_close(meter->reservation);
    meter->reservation = reservation;
    if (!fits)
        meter->waiting = (struct usage){0};
    return fits || refuse(exchange, &shortfall);
}

static struct meter *begin(struct exchange *exchange)
{
    exchange->meter = arena_array(&exchange->arena, 1, sizeof *exchange->meter);
    return exchange->meter;
}

bool meter_admit(struct exchange *exchange, const struct http_head *head)
{
    struct account account = find_account(exchange);
    if (!account.limits)
        return true;
    struct meter *meter = begin(exchange);
    meter->waiting.of[UNIT_REQUESTS] = 1;
    meter->waiting.of[UNIT_BYTES] = measure_head(exchange, head);
    if (head && head->has_body && head->length != HTTP_LENGTH_UNKNOWN)
        meter->announced = head->length;
    return add_reservation(exchange, &account);
}

void meter_depart(struct exchange *exchange)
{
    struct meter *meter = exchange->meter;
    if (!meter || !meter->reservation)
        return;
    reservation_spend(meter->reservation, meter->waiting, clock_now());
    meter->waiting = (struct usage){0};
}

bool meter_take(struct exchange *exchange, uint64_t bytes)
{
    struct meter *meter = exchange->meter;
    if (!meter || !bytes)
        return true;
    uint64_t expected = bytes < meter->announced ? bytes : meter->announced;
    struct usage more = {.of[UNIT_BYTES] = bytes - expected};
    struct shortfall shortfall;
    if (bytes > expected &&
        !reservation_reserve(meter->reservation, NULL, more, clock_now(), &shortfall))
        return refuse(exchange, &shortfall);
    meter->announced -= expected;
    meter->waiting.of[UNIT_BYTES] += bytes;
    bool has_left = !meter->waiting.of[UNIT_REQUESTS];
    if (has_left)
        meter_depart(exchange);
    return true;
}

bool meter_take_trailers(struct exchange *exchange, const struct http_fields *trailers)
{
    return !exchange->meter || meter_take(exchange, measure_fields(trailers));
}

void meter_review(struct exchange *exchange)
{
    if (!exchange->policy_context->is_retired)
        return;
    struct account account = find_account(exchange);
    if (!account.limits) {
        meter_close(exchange);
        return;
    }
    if (!exchange->meter && !exchange->forwarded)
        begin(exchange)->waiting = (struct usage){{1, exchange->record.bytes_up}};
    else if (!exchange->meter)
        begin(exchange);
    add_reservation(exchange, &account);
}

struct slice meter_find_rule(struct exchange *exchange, struct slice text)
{
    struct account account = exchange->meter ? find_account(exchange) : (struct account){0};
    for (limit_set rest = account.limits; rest; rest &= rest - 1) {
        if (slice_equal(account.policy->limits->items[__builtin_ctzll(rest)].rule.text, text))
            return arena_copy(&exchange->arena, text);
    }
    return (struct slice){0};
}

void meter_close(struct exchange *exchange)
{
    struct meter *meter = exchange->meter;
    if (!meter)
        return;
    reservation_close(meter->reservation);
    exchange->meter = NULL;
}
