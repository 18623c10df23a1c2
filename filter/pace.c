#include "filter/pace.h"

#include "filter/exchange.h"
#include "worker/child_process.h"

enum {
    EXCHANGE_COST = 4 * 1024,         /* the exchange and its codecs */
    HEAD_COPIES = 3,                  /* for reviews or a hold, for a retry, and on its way out */
    WIDE_COST = 2 * HTTP_WIDE_WINDOW, /* the source's window, and the wire's */
    /* Milliseconds. A stream of events takes longer to fill half a window, and stays narrow. */
    BULK_PERIOD = 1000,
};

/* `from` is the exchange's end towards the source, and `to` the other one. */
static void apply(const struct flow *flow, struct http_end *from, struct http_end *to)
{
    to->is_narrow = flow->window.bytes == 0;
    http_set_narrow(from, to->is_narrow);
}

static void note_data(struct flow *flow, size_t length, struct http_end *from, struct http_end *to)
{
    if (flow->window.bytes)
        return;
    uint64_t now = clock_now();
    if (now - flow->since > BULK_PERIOD) {
        flow->since = now;
        flow->moved = 0;
    }
    flow->moved += length;
    if (flow->moved >= HTTP_NARROW_WINDOW / 2 && !to->paused &&
        charge_try(&flow->window, WIDE_COST, BUDGET_READ_AHEAD))
        apply(flow, from, to);
}

static bool charge_more(struct exchange *exchange, struct charge *charge, size_t size,
                        enum budget_level use)
{
    return charge_try(charge, charge->bytes + size, use) ||
           exchange_refuse(exchange, REFUSAL_OVERLOADED,
                           "this client's transfers fill its share of --memory");
}

bool pace_admit(struct exchange *exchange, const struct http_head *head)
{
    size_t size =
        head ? head->method.length + head->target.length + http_fields_size(&head->fields) : 0;
    struct pace *pace = &exchange->pace;
    struct charge nothing = {.account = exchange->quota
                                            ? exchange->quota->account
                                            : &exchange->worker->process->accounts.common};
    pace->itself = pace->held = pace->operations = pace->unsent = nothing;
    pace->up.window = pace->down.window = nothing;
    apply(&pace->up, &exchange->client, &exchange->origin);
    return charge_more(exchange, &pace->itself, EXCHANGE_COST + HEAD_COPIES * size, BUDGET_ADMIT);
}

void pace_forward(struct exchange *exchange)
{
    apply(&exchange->pace.up, &exchange->client, &exchange->origin);
    apply(&exchange->pace.down, &exchange->origin, &exchange->client);
}

/*
 * A connection to an origin may serve several tenants, so it cannot be charged itself. What went to
 * it just before it was full is taken to be waiting there, and so is all that follows.
 */
static size_t estimate_unsent(const struct exchange *exchange)
{
    return size_min(exchange->record.bytes_up, HTTP_WIDE_WINDOW / 2);
}

bool pace_request_data(struct exchange *exchange, struct slice data)
{
    struct pace *pace = &exchange->pace;
    note_data(&pace->up, data.length, &exchange->client, &exchange->origin);
    return !exchange->origin.paused ||
           charge_more(exchange, &pace->unsent, data.length, BUDGET_KEEP);
}

void pace_reply_data(struct exchange *exchange, size_t length)
{
    note_data(&exchange->pace.down, length, &exchange->origin, &exchange->client);
}

bool pace_request_finish(struct exchange *exchange, struct http_fields *trailers)
{
    struct pace *pace = &exchange->pace;
    charge_set(&pace->up.window, 0);
    return charge_more(exchange, &pace->itself, HEAD_COPIES * http_fields_size(trailers),
                       BUDGET_KEEP);
}

void pace_origin_flow(struct exchange *exchange)
{
    charge_set(&exchange->pace.unsent, exchange->origin.paused ? estimate_unsent(exchange) : 0);
}

void pace_close(struct exchange *exchange)
{
    struct pace *pace = &exchange->pace;
    charge_set(&pace->itself, 0);
    charge_set(&pace->operations, 0);
    charge_set(&pace->unsent, 0);
    charge_set(&pace->up.window, 0);
    charge_set(&pace->down.window, 0);
}
