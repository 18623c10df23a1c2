#include "filter/exchange.h"

#include <stdlib.h>

#include "filter/hold.h"
#include "filter/limit.h"
#include "filter/record.h"
#include "filter/review.h"
#include "worker/child_process.h"

void exchange_end(struct exchange *exchange, struct failure failure)
{
    if (exchange->state == EXCHANGE_ENDED)
        return;
    bool was_forwarded = exchange->state == EXCHANGE_FORWARDED;
    exchange->state = EXCHANGE_ENDED;
    list_remove(&exchange->open.link);
    task_schedule(exchange->worker->loop, &exchange->release);

    if (exchange->hold && hold_refusal(exchange).refusal)
        failure = hold_refusal(exchange);
    chain_end(exchange, &failure);
    if (!exchange->delegated || failure.refusal == REFUSAL_BROKER_DOWN)
        record_write(exchange, failure.refusal, was_forwarded);
    failure.is_unsent = !was_forwarded;
    http_close(&exchange->client, failure);
    /* The broker writes the record of an upload that the proxy cuts. */
    if (failure.refusal == REFUSAL_LIMIT)
        failure.detail = exchange->record.rule;
    http_close(&exchange->origin, failure);
}

bool exchange_refuse(struct exchange *exchange, enum refusal refusal, const char *format, ...)
{
    struct buffer detail = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&detail, format, arguments);
    va_end(arguments);
    exchange_end(exchange, (struct failure){.refusal = refusal, .detail = buffer_slice(&detail)});
    buffer_free(&detail);
    return false;
}

bool exchange_survives(struct exchange *exchange, struct failure failure)
{
    if (failure.refusal)
        exchange_end(exchange, failure);
    return !failure.refusal;
}

struct request exchange_request(const struct exchange *exchange, const struct http_head *head)
{
    return (struct request){
        .destination = &exchange->destination,
        .method = head->method,
        .target = head->target,
        .has_body = head->has_body,
        .is_websocket = head->is_websocket,
        .has_override = http_fields_find(&head->fields, FIELD_OVERRIDE) != NULL,
    };
}

void exchange_forward(struct exchange *exchange, struct http_end *next, struct http_head *head)
{
    REQUIRE(exchange->state == EXCHANGE_FILTERING);
    exchange->state = EXCHANGE_FORWARDED;
    if (!exchange->delegated)
        limit_spend(exchange);
    http_link(&exchange->origin, next);
    pace_forward(exchange);

    /* The origin is told the host that was judged, not the text that named it. */
    struct buffer authority = {0};
    struct http_head canonical = *head;
    destination_write_authority(&exchange->destination, &authority);
    canonical.authority = buffer_slice(&authority);
    http_send_head(&exchange->origin, &canonical);
    buffer_free(&authority);
    /* An interim reply of our own may have filled the client's side before there was an origin. */
    http_set_full(&exchange->origin, exchange->client.paused);
    if (exchange->hold)
        hold_send_rest(exchange);
}

static struct failure review_before_sending(struct upstream_report *report)
{
    return review_exchange(CONTAINER_OF(report, struct exchange, report));
}

void exchange_forward_to_origin(struct exchange *exchange, struct http_head *head)
{
    struct upstream *upstream = exchange->policy_context->upstream;
    REQUIRE(!exchange->is_for_broker && !exchange_needs_approval(exchange));
    exchange->report.review = review_before_sending;
    exchange_forward(exchange, upstream_open(upstream, &exchange->destination, &exchange->report),
                     head);
}

static struct exchange *from_client(struct http_end *end)
{
    return CONTAINER_OF(end, struct exchange, client);
}

static void on_request_head(struct http_end *end, struct http_head *head)
{
    chain_start(from_client(end), head);
}

void exchange_pass_data(struct exchange *exchange, enum phase first, struct slice data)
{
    if (!chain_check_data(exchange, first, data))
        return;
    exchange->record.bytes_up += data.length;
    if (exchange->hold)
        hold_take_data(exchange, data);
    else
        chain_send_data(exchange, data);
}

static void on_request_data(struct http_end *end, struct slice data)
{
    exchange_pass_data(from_client(end), PHASE_AUTHORIZE, data);
}

static void on_request_finish(struct http_end *end, struct http_fields *trailers)
{
    struct exchange *exchange = from_client(end);
    if (!chain_check_finish(exchange, trailers))
        return;
    if (exchange->hold)
        hold_take_finish(exchange, trailers);
    else
        chain_send_finish(exchange, trailers);
}

static void on_client_flow(struct http_end *end)
{
    http_set_full(&from_client(end)->origin, end->paused);
}

static void on_client_closed(struct http_end *end, struct failure failure)
{
    struct exchange *exchange = from_client(end);
    /* The proxy has cut an upload, and may name any of the limits on it but nothing else. */
    if (failure.refusal == REFUSAL_LIMIT)
        exchange->record.rule = limit_find_rule(exchange, failure.detail);
    exchange_end(exchange, failure);
}

static struct exchange *from_origin(struct http_end *end)
{
    return CONTAINER_OF(end, struct exchange, origin);
}

static void on_reply_head(struct http_end *end, struct http_head *head)
{
    chain_reply_head(from_origin(end), PHASE_DECODE, head);
}

static void on_reply_data(struct http_end *end, struct slice data)
{
    struct exchange *exchange = from_origin(end);
    exchange->record.bytes_down += data.length;
    pace_reply_data(exchange, data.length);
    chain_reply_data(exchange, PHASE_DECODE, data);
}

static void on_reply_finish(struct http_end *end, struct http_fields *trailers)
{
    chain_reply_finish(from_origin(end), PHASE_DECODE, trailers);
}

static void on_origin_flow(struct http_end *end)
{
    pace_origin_flow(from_origin(end));
    http_set_full(&from_origin(end)->client, end->paused);
    if (from_origin(end)->hold)
        hold_resume(from_origin(end));
    if (from_origin(end)->on_room)
        task_schedule(from_origin(end)->worker->loop, from_origin(end)->on_room);
}

static void on_origin_closed(struct http_end *end, struct failure failure)
{
    exchange_end(from_origin(end), failure);
}

static void on_review(struct open_exchange *open)
{
    review_open_exchange(CONTAINER_OF(open, struct exchange, open));
}

static void on_shutdown(struct open_exchange *open)
{
    exchange_refuse(CONTAINER_OF(open, struct exchange, open), REFUSAL_TIMEOUT,
                    "keyhole is shutting down");
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    if (exchange->hold)
        hold_drop(exchange);
    chain_release(exchange);
    policy_context_leave(exchange->policy_context);
    tenant_release(exchange->tenant);
    buffer_free(&exchange->operations);
    arena_free(&exchange->arena);
    free(exchange);
}

struct exchange *exchange_new(struct policy_context *policy_context, struct tenant *tenant,
                              const struct chain *chain)
{
    static const struct http_handlers requests = {
        on_request_head, on_request_data, on_request_finish, on_client_flow, on_client_closed};
    static const struct http_handlers replies = {on_reply_head, on_reply_data, on_reply_finish,
                                                 on_origin_flow, on_origin_closed};
    struct worker *worker = policy_context->worker;
    struct exchange *exchange = allocate(chain->exchange_size);
    exchange->client.handlers = &requests;
    exchange->origin.handlers = &replies;
    exchange->chain = chain;
    exchange->worker = worker;
    exchange->policy_context = policy_context;
    exchange->policy = policy_context->policy;
    exchange->tenant = tenant_hold(tenant);
    exchange->sandbox = tenant ? tenant->sandbox : slice_of(worker->process->sandbox);
    exchange->open = (struct open_exchange){.review = on_review, .cut_off = on_shutdown};
    exchange->release.run = release;
    policy_context_enter(policy_context);
    list_append(&worker->exchanges, &exchange->open.link);
    record_open(exchange);
    return exchange;
}
