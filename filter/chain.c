#include "filter/chain.h"

#include "filter/hold.h"
#include "filter/record.h"

extern const struct filter authorize_filter, admit_filter, graphql_filter, limit_filter,
    approve_filter;

/* The filter that the process supplies for this phase, if it has one: see `struct chain`. */
#define OWN NULL

static const struct row {
    enum phase phase;
    const struct filter *filter;
} table[] = {
    /* The request, from the client. */
    {PHASE_AUTHORIZE, OWN},               /* finds the one destination */
    {PHASE_AUTHORIZE, &authorize_filter}, /* the tenant, the rules, where placeholders may go */
    {PHASE_AUTHORIZE, &admit_filter},     /* room for it, and an audit log that works */
    {PHASE_INSPECT, &graphql_filter},     /* graphql_read_only */
    {PHASE_LIMIT, &limit_filter},         /* limits */
    {PHASE_APPROVE, OWN},                 /* broker: refuses first what inject would refuse */
    {PHASE_APPROVE, &approve_filter},     /* ask rules: waits for the operator */
    {PHASE_INJECT, OWN},                  /* broker: refuses foreign keys, and puts ours in */
    {PHASE_SEND, OWN},                    /* to the origin, or from the proxy to the broker */
    /* The reply, from the origin. */
    {PHASE_DECODE, OWN},  /* broker: fetches again what could not be decoded; acts on a 401 */
    {PHASE_REDACT, OWN},  /* broker: overwrites secrets, and drops cookies */
    {PHASE_DELIVER, OWN}, /* proxy: tells the client of a refusal */
};

/* Null if there is none. The broker inspects and asks about the requests that it will send. */
static const struct filter *filter_at(const struct exchange *exchange, size_t row)
{
    enum phase phase = table[row].phase;
    if (exchange->is_for_broker && (phase == PHASE_INSPECT || phase == PHASE_APPROVE))
        return NULL;
    /* No policy has both a tunnel and a rule about bodies for one host and port. */
    if (phase == PHASE_INSPECT && scheme_is_tunnel(exchange->destination.scheme))
        return NULL;
    return table[row].filter ? table[row].filter : exchange->chain->own[phase];
}

/* The rows from `first` up to, but not including, `end`. */
struct rows {
    size_t first;
    size_t end;
};

static size_t first_row(enum phase phase)
{
    size_t row = 0;
    while (row < COUNT_OF(table) && table[row].phase < phase)
        row++;
    return row;
}

static struct rows rows_of(enum phase first, enum phase last)
{
    return (struct rows){first_row(first), first_row(last + 1)};
}

/* Each of these three returns whether every filter in the rows has passed its argument on. */

static bool pass_head(struct exchange *exchange, struct rows rows, struct http_head *head)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        const struct filter *filter = filter_at(exchange, row);
        if (filter && filter->head && !filter->head(exchange, head))
            return false;
    }
    return true;
}

static bool pass_data(struct exchange *exchange, struct rows rows, struct slice data)
{
    for (size_t row = rows.first; row < rows.end && data.length; row++) {
        const struct filter *filter = filter_at(exchange, row);
        if (filter && filter->data && !filter->data(exchange, data))
            return false;
    }
    return true;
}

static bool pass_finish(struct exchange *exchange, struct rows rows, struct http_fields *trailers)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        const struct filter *filter = filter_at(exchange, row);
        if (filter && filter->finish && !filter->finish(exchange, trailers))
            return false;
    }
    return true;
}

/* A check that has just passed the head is shown what arrived while the request was held. */
static bool catch_up(struct exchange *exchange, struct rows check)
{
    return pass_data(exchange, check, hold_body(exchange)) &&
           (!hold_is_whole(exchange) || pass_finish(exchange, check, hold_trailers(exchange)));
}

static void advance(struct exchange *exchange, struct http_head *head)
{
    exchange->state = EXCHANGE_FILTERING;
    for (; exchange->state == EXCHANGE_FILTERING; exchange->row++) {
        struct rows row = {exchange->row, exchange->row + 1};
        enum phase phase = table[row.first].phase;
        REQUIRE(phase <= PHASE_SEND);
        if (!pass_head(exchange, row, head) ||
            (exchange->hold && phase < PHASE_INJECT && !catch_up(exchange, row)))
            break;
    }
    if (exchange->state != EXCHANGE_FILTERING)
        return;
    exchange->state = EXCHANGE_WAITING;
    if (head)
        hold_request(exchange, head);
}

void chain_start(struct exchange *exchange, struct http_head *head)
{
    REQUIRE(exchange->state == EXCHANGE_NEW);
    advance(exchange, head);
}

void chain_resume(struct exchange *exchange)
{
    REQUIRE(exchange->state == EXCHANGE_WAITING);
    advance(exchange, exchange->hold ? hold_head(exchange) : NULL);
}

bool chain_has_passed(const struct exchange *exchange, enum phase phase)
{
    return exchange->row >= first_row(phase + 1);
}

static struct rows passed_checks(const struct exchange *exchange)
{
    return (struct rows){0, size_min(exchange->row, first_row(PHASE_INJECT))};
}

bool chain_check_data(struct exchange *exchange, struct slice data)
{
    return pass_data(exchange, passed_checks(exchange), data);
}

bool chain_check_finish(struct exchange *exchange, struct http_fields *trailers)
{
    return pass_finish(exchange, passed_checks(exchange), trailers);
}

void chain_send_data(struct exchange *exchange, struct slice data)
{
    if (exchange->origin.peer && pass_data(exchange, rows_of(PHASE_INJECT, PHASE_SEND), data))
        http_send_data(&exchange->origin, data);
}

void chain_send_finish(struct exchange *exchange, struct http_fields *trailers)
{
    if (exchange->origin.peer && pass_finish(exchange, rows_of(PHASE_INJECT, PHASE_SEND), trailers))
        http_send_finish(&exchange->origin, trailers);
}

void chain_reply_head(struct exchange *exchange, struct http_head *head)
{
    if (!pass_head(exchange, rows_of(PHASE_DECODE, PHASE_DELIVER), head))
        return;
    http_send_head(&exchange->client, head);
    record_reply(exchange, head);
}

void chain_reply_data(struct exchange *exchange, struct slice data)
{
    if (pass_data(exchange, rows_of(PHASE_DECODE, PHASE_DELIVER), data))
        http_send_data(&exchange->client, data);
}

void chain_reply_finish(struct exchange *exchange, struct http_fields *trailers)
{
    if (pass_finish(exchange, rows_of(PHASE_DECODE, PHASE_DELIVER), trailers))
        http_send_finish(&exchange->client, trailers);
}

void chain_end(struct exchange *exchange, struct failure *failure)
{
    for (size_t row = 0; row < COUNT_OF(table); row++) {
        const struct filter *filter = filter_at(exchange, row);
        if (filter && filter->end)
            filter->end(exchange, failure);
    }
}

/* Backwards, since later filters have memory charged to the account that admit holds. */
void chain_release(struct exchange *exchange)
{
    for (size_t row = COUNT_OF(table); row-- > 0;) {
        const struct filter *filter = filter_at(exchange, row);
        if (filter && filter->release)
            filter->release(exchange);
    }
}
