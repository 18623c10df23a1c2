#include "filter/chain.h"

#include "filter/hold.h"
#include "filter/record.h"

extern const struct filter authorize_filter, admit_filter, graphql_filter, limit_filter,
    approve_filter;
extern const struct filter git_filter, git_created_filter;
extern const struct filter mcp_filter, mcp_note_filter, mcp_reply_filter;
extern const struct filter meter_request_filter, meter_filter;
extern const struct filter domain_check_filter, model_filter, model_socket_filter,
    model_socket_reply_filter;
extern const struct filter github_filter, graphql_approval_filter;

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
    {PHASE_INSPECT, OWN},            /* broker: decompresses Codex's calls; reads a login's grant */
    {PHASE_INSPECT, &mcp_filter},    /* mcp */
    {PHASE_INSPECT, &github_filter}, /* github-write: asks for the default branch */
    {PHASE_INSPECT, &git_filter},    /* git: pushes and LFS */
    {PHASE_INSPECT, &graphql_filter},          /* graphql_read_only */
    {PHASE_INSPECT, &domain_check_filter},     /* Claude Code's question before a fetch */
    {PHASE_INSPECT, &model_filter},            /* server_tools */
    {PHASE_INSPECT, &model_socket_filter},     /* the same, for each message on a WebSocket */
    {PHASE_LIMIT, &limit_filter},              /* limits */
    {PHASE_APPROVE, &mcp_note_filter},         /* names other JSON-RPC, for asking and learning */
    {PHASE_APPROVE, OWN},                      /* broker: refuses first what inject would refuse */
    {PHASE_APPROVE, &graphql_approval_filter}, /* tells a query from a mutation */
    {PHASE_APPROVE, &approve_filter},          /* ask rules: waits for the operator */
    {PHASE_INJECT, &meter_request_filter},     /* asks a model for a reply that can be read */
    {PHASE_INJECT, OWN},                       /* broker: refuses foreign keys, and puts ours in */
    {PHASE_SEND, OWN},                         /* to the origin, or from the proxy to the broker */
    /* The reply, from the origin. */
    {PHASE_DECODE, OWN},  /* broker: fetches again what could not be decoded; acts on a 401 */
    {PHASE_CAPTURE, OWN}, /* broker: keeps new credentials, and puts placeholders in their place */
    {PHASE_EDIT, &model_socket_reply_filter}, /* finds where a refusal can go between frames */
    {PHASE_EDIT, &mcp_reply_filter},          /* leaves refused tools out of lists */
    {PHASE_METER, &git_created_filter},       /* git: which refs a push has created */
    {PHASE_METER, &meter_filter},             /* the tokens that a model reports */
    {PHASE_REDACT, OWN},                      /* broker: overwrites secrets, and drops cookies */
    {PHASE_DELIVER, OWN},                     /* proxy: tells the client of a refusal */
};

/* Unrolled, so that the compiler reads the table and a row that does not apply costs nothing. */
#define EACH_ROW(row)                                                                              \
    _Pragma("GCC unroll 32") for (size_t row = 0; (row) < COUNT_OF(table); (row)++)

/* A row's filter, or an empty one if it is outside these phases or does not apply. */
static inline const struct filter *filter_at(const struct exchange *exchange, size_t row,
                                             enum phase first, enum phase last)
{
    static const struct filter none;
    enum phase phase = table[row].phase;
    if (phase < first || phase > last)
        return &none;
    /* The broker inspects and asks about the requests that it will send. */
    if ((phase == PHASE_INSPECT || phase == PHASE_APPROVE) && exchange->is_for_broker)
        return &none;
    /* No policy has both a tunnel and a rule about bodies for one host and port. */
    if (phase == PHASE_INSPECT && scheme_is_tunnel(exchange->destination.scheme))
        return &none;
    const struct filter *filter =
        table[row].filter ? table[row].filter : exchange->chain->own[phase];
    return filter ? filter : &none;
}

/* A check that has just passed the head is shown what arrived while the request was held. */
static bool catch_up(struct exchange *exchange, const struct filter *check)
{
    struct slice body = hold_body(exchange);
    if (check->data && body.length && !check->data(exchange, body))
        return false;
    return !check->finish || !hold_is_whole(exchange) ||
           check->finish(exchange, hold_trailers(exchange));
}

/* Until the send phase has forwarded it, or a filter stops it. */
static void advance(struct exchange *exchange, struct http_head *head)
{
    exchange->state = EXCHANGE_FILTERING;
    EACH_ROW (row) {
        if (row < exchange->row || table[row].phase > PHASE_SEND)
            continue;
        const struct filter *filter = filter_at(exchange, row, PHASE_AUTHORIZE, PHASE_SEND);
        if (exchange->state != EXCHANGE_FILTERING ||
            (filter->head && !filter->head(exchange, head)))
            break;
        if (table[row].phase < PHASE_INJECT && exchange->hold && !catch_up(exchange, filter))
            break;
        exchange->row = row + 1;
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
    return table[exchange->row].phase > phase;
}

bool chain_check_data(struct exchange *exchange, enum phase first, struct slice data)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, first, PHASE_APPROVE);
        if (filter->data && row < exchange->row && !filter->data(exchange, data))
            return false;
    }
    return true;
}

bool chain_check_finish(struct exchange *exchange, struct http_fields *trailers)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, PHASE_AUTHORIZE, PHASE_APPROVE);
        if (filter->finish && row < exchange->row && !filter->finish(exchange, trailers))
            return false;
    }
    return true;
}

void chain_send_data(struct exchange *exchange, struct slice data)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, PHASE_INJECT, PHASE_SEND);
        if (filter->data && exchange->origin.peer && !filter->data(exchange, data))
            return;
    }
    http_send_data(&exchange->origin, data);
}

void chain_send_finish(struct exchange *exchange, struct http_fields *trailers)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, PHASE_INJECT, PHASE_SEND);
        if (filter->finish && exchange->origin.peer && !filter->finish(exchange, trailers))
            return;
    }
    http_send_finish(&exchange->origin, trailers);
}

void chain_reply_head(struct exchange *exchange, enum phase first, struct http_head *head)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, first, PHASE_DELIVER);
        if (filter->head && !filter->head(exchange, head))
            return;
    }
    http_send_head(&exchange->client, head);
    record_reply(exchange, head);
}

void chain_reply_data(struct exchange *exchange, enum phase first, struct slice data)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, first, PHASE_DELIVER);
        if (filter->data && !filter->data(exchange, data))
            return;
    }
    http_send_data(&exchange->client, data);
}

void chain_reply_finish(struct exchange *exchange, enum phase first, struct http_fields *trailers)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, first, PHASE_DELIVER);
        if (filter->finish && !filter->finish(exchange, trailers))
            return;
    }
    http_send_finish(&exchange->client, trailers);
}

void chain_end(struct exchange *exchange, struct failure *failure)
{
    EACH_ROW (row) {
        const struct filter *filter = filter_at(exchange, row, PHASE_AUTHORIZE, PHASE_DELIVER);
        if (filter->end)
            filter->end(exchange, failure);
    }
}

/* Backwards, since later filters have memory charged to the account that admit holds. */
void chain_release(struct exchange *exchange)
{
    EACH_ROW (i) {
        size_t row = COUNT_OF(table) - 1 - i;
        const struct filter *filter = filter_at(exchange, row, PHASE_AUTHORIZE, PHASE_DELIVER);
        if (filter->release)
            filter->release(exchange);
    }
}
