#include "filter/exchange.h"

#include <stdlib.h>
#include <time.h>

#include "filter/credential.h"
#include "filter/early_record.h"
#include "filter/graphql.h"
#include "filter/hold.h"
#include "filter/meter.h"
#include "filter/review.h"
#include "worker/child_process.h"

static const char memory_is_spent[] = "this client's transfers fill its share of --memory";

static uint64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void exchange_name_secrets(const struct exchange *exchange, secret_set secrets,
                           struct buffer *names)
{
    const struct policy *policy = exchange->policy;
    for (size_t i = 0; secrets && i < policy->secret_count; i++) {
        if (!secret_set_has(secrets, i))
            continue;
        if (buffer_length(names))
            buffer_put_u8(names, ',');
        buffer_append(names, policy->secrets[i].name);
    }
}

static void write_record(struct exchange *exchange, enum refusal refusal)
{
    struct audit_record *record = &exchange->record;
    const struct destination *destination = &exchange->destination;
    record->duration = microseconds() - exchange->started;
    if (!record->time)
        record->time = audit_clock() - record->duration;
    record->sandbox = exchange->sandbox;
    record->policy = exchange->tenant ? exchange->tenant->policy : exchange->policy->name;
    if (exchange->tenant)
        record->ticket = slice_of(exchange->tenant->checked.ticket.id);
    record->refusal = refusal;
    /* Whatever may have reached the origin was allowed, however it ended. */
    record->is_sent = exchange->report.sent || exchange->delegated;
    record->allowed = record->is_early || record->is_sent ||
                      (exchange->forwarded && (!refusal || refusal_blames_origin(refusal)));
    record->learned = record->allowed && exchange->decision.is_learned;
    if (record->status == 0)
        record->status = (uint16_t)refusal_status(refusal);
    if (destination->host_length) {
        record->scheme = slice_of(scheme_name(destination->scheme));
        record->host = destination_host(destination);
        record->port = destination->port;
    }

    char address[ADDRESS_TEXT_SIZE];
    if (exchange->report.address.family != ADDRESS_NONE)
        record->address = address_format(&exchange->report.address, address);
    struct buffer secrets = {0};
    struct buffer scrubbed = {0};
    exchange_name_secrets(exchange, exchange->report.sent ? exchange->swapped : 0, &secrets);
    exchange_name_secrets(exchange, exchange->scrubbed, &scrubbed);
    record->scrubbed = buffer_slice(&scrubbed);
    record->secrets = buffer_slice(&secrets);
    worker_record(exchange->worker, record);
    record->address = record->secrets = record->scrubbed = (struct slice){0};
    buffer_free(&scrubbed);
    buffer_free(&secrets);
}

void exchange_write_early_record(struct exchange *exchange)
{
    exchange->record.is_early = true;
    write_record(exchange, REFUSAL_NONE);
    exchange->record.is_early = false;
}

void exchange_end(struct exchange *exchange, struct failure failure)
{
    if (!exchange->link.list)
        return;
    list_remove(&exchange->link);
    task_schedule(exchange->worker->loop, &exchange->release);

    if (ask_withdraw(exchange) && !failure.refusal)
        failure.refusal = REFUSAL_NOT_APPROVED;
    if (exchange->type->ending)
        exchange->type->ending(exchange);
    if (exchange->delegated && !failure.is_unsent)
        meter_depart(exchange);
    meter_close(exchange);
    failure.is_unsent = !exchange->forwarded;
    bool replied = exchange->record.status != 0;
    if (!exchange->delegated || failure.refusal == REFUSAL_BROKER_DOWN)
        write_record(exchange, failure.refusal);
    if (failure.refusal && !replied && exchange->type->explain)
        exchange->type->explain(exchange, failure);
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

void exchange_note_client(struct exchange *exchange, struct slice address)
{
    slice_to_string(address, exchange->client_address, sizeof exchange->client_address);
    exchange->record.client = slice_of(exchange->client_address);
}

/* A script may put its proxy's URL where another belongs. */
static size_t find_ticket(const struct exchange *exchange, struct slice text)
{
    return exchange->worker->ticket_cache.verifier ? ticket_cut_off(text).length : text.length;
}

void exchange_note_request(struct exchange *exchange, const struct http_head *head)
{
    /* Any other form of target may hold a password. */
    struct slice path = {0};
    if (slice_starts_with(head->target, SLICE("/")) || slice_equal(head->target, SLICE("*")))
        path = slice_take(head->target, slice_find(head->target, '?'));
    path = slice_take(path, size_min(slice_find(path, '#'), AUDIT_TEXT_LIMIT));
    path = slice_take(path, find_ticket(exchange, path) + SLICE(TICKET_PREFIX).length);
    exchange->record.path = arena_copy(&exchange->arena, path);
    exchange->record.method = arena_copy(&exchange->arena, slice_take(head->method, 64));
    exchange->record.has_body = head->has_body;
    exchange->record.is_websocket = head->is_websocket;
}

void exchange_suggest(struct exchange *exchange, const struct request *request)
{
    struct buffer rule = {0};
    policy_suggest(exchange->policy, request, &rule);
    /* The record would cut a longer one, and half a rule is another rule. */
    if (buffer_length(&rule) <= AUDIT_TEXT_LIMIT &&
        find_ticket(exchange, buffer_slice(&rule)) == buffer_length(&rule))
        exchange->record.suggestion = arena_copy(&exchange->arena, buffer_slice(&rule));
    buffer_free(&rule);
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

/* Each may need a socket to its origin, and those have a quarter of the descriptors. */
static bool take_quota(struct exchange *exchange)
{
    const struct child_process *process = exchange->worker->process;
    if (!process->tenant_connections)
        return true;
    size_t capacity =
        size_min(WIRE_EXCHANGE_LIMIT, process->descriptor_limit / 4 / process->worker_count);
    struct tenant_quota *quota =
        tenant_quota_hold(&exchange->worker->quotas, exchange->policy->name, exchange->sandbox);
    if (tenant_quota_take(quota, RESOURCE_EXCHANGES, 1, capacity))
        exchange->quota = quota;
    else
        tenant_quota_release(quota);
    return exchange->quota != NULL;
}

static bool judge(struct exchange *exchange, size_t head_size)
{
    struct failure failure = review_tenant(exchange);
    if (failure.refusal) {
        exchange_end(exchange, failure);
        return false;
    }
    exchange->decision = policy_decide(exchange->policy, &exchange->request);
    exchange->record.rule = exchange->decision.rule;
    failure = failure_of(exchange->decision.refusal, exchange->decision.detail);

    if (decision_asks(exchange->decision))
        failure = (struct failure){0};
    if (failure.refusal == REFUSAL_NOT_ALLOWED)
        exchange_suggest(exchange, &exchange->request);
    if (!failure.refusal)
        failure = review_exchange(exchange);
    if (!failure.refusal && exchange->worker->exchanges.count > WIRE_EXCHANGE_LIMIT)
        failure = failure_of(REFUSAL_OVERLOADED, "too many requests are open");
    if (!failure.refusal && !take_quota(exchange))
        failure = failure_of(REFUSAL_OVERLOADED, "this tenant has its share of the requests open");
    if (!failure.refusal && !pace_admit(exchange, head_size))
        failure = failure_of(REFUSAL_OVERLOADED, memory_is_spent);
    if (!failure.refusal && worker_audit_is_failing(exchange->worker))
        failure = failure_of(REFUSAL_AUDIT_FAILED, NULL);
    if (failure.refusal)
        exchange_end(exchange, failure);
    return !failure.refusal;
}

bool exchange_judge(struct exchange *exchange, const struct http_head *head)
{
    exchange_note_request(exchange, head);
    exchange->request = exchange_request(exchange, head);
    exchange->request.method = arena_copy(&exchange->arena, head->method);
    exchange->request.target = arena_copy(&exchange->arena, head->target);
    size_t size = head->method.length + head->target.length + http_fields_size(&head->fields);
    if (!judge(exchange, size) || !meter_admit(exchange, head))
        return false;
    if (exchange->decision.usable && request_overrides_to_trace(head))
        exchange->decision.usable = 0;
    return true;
}

bool exchange_judge_tunnel(struct exchange *exchange)
{
    exchange->request = (struct request){.destination = &exchange->destination};
    return judge(exchange, 0) && meter_admit(exchange, NULL);
}

bool exchange_check_binding(struct exchange *exchange, const struct http_head *head)
{
    const struct policy *policy = exchange->policy;
    size_t unbound = credential_find_unbound(policy, exchange->decision.usable, &head->fields);
    if (unbound == NO_SECRET)
        return true;
    struct slice name = policy->secrets[unbound].name;
    return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                           "%.*s goes only where secrets.%.*s.to says, and never with TRACE",
                           SLICE_PRINT(name), SLICE_PRINT(name));
}

void exchange_forward(struct exchange *exchange, struct http_end *next, struct http_head *head)
{
    exchange->forwarded = true;
    if (!exchange->delegated)
        meter_depart(exchange);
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

static void send_to_origin(struct exchange *exchange, struct http_head *head)
{
    struct upstream *upstream = exchange->policy_context->upstream;
    REQUIRE(!ask_is_owed(exchange));
    /* Only the broker sends to a host that has a secret. */
    if (exchange->meter && exchange->decision.bound)
        http_send_head(&exchange->client, &(struct http_head){.status = METER_STATUS_DEPARTED,
                                                              .length = HTTP_LENGTH_UNKNOWN});
    exchange->report.review = review_before_sending;
    exchange_forward(exchange, upstream_open(upstream, &exchange->destination, &exchange->report),
                     head);
}

static void on_graphql_body(struct exchange *exchange)
{
    if (graphql_check_body(exchange, hold_body(exchange)))
        send_to_origin(exchange, hold_head(exchange));
}

void exchange_forward_to_origin(struct exchange *exchange, struct http_head *head)
{
    enum graphql_step step = graphql_check_head(exchange, head);
    if (step == GRAPHQL_STEP_FORWARD)
        send_to_origin(exchange, head);
    else if (step == GRAPHQL_STEP_READ_BODY)
        hold_whole_request(exchange, head, GRAPHQL_BODY_LIMIT, on_graphql_body);
}

void exchange_forward_data(struct exchange *exchange, struct slice data)
{
    if (exchange->type->request_data)
        exchange->type->request_data(exchange, data);
    else
        http_send_data(&exchange->origin, data);
}

void exchange_forward_finish(struct exchange *exchange, struct http_fields *trailers)
{
    if (exchange->type->request_finish)
        exchange->type->request_finish(exchange, trailers);
    else
        http_send_finish(&exchange->origin, trailers);
}

static struct exchange *from_client(struct http_end *end)
{
    return CONTAINER_OF(end, struct exchange, client);
}

static void on_request_head(struct http_end *end, struct http_head *head)
{
    struct exchange *exchange = from_client(end);
    exchange->type->request_head(exchange, head);
}

static void on_request_data(struct http_end *end, struct slice data)
{
    struct exchange *exchange = from_client(end);
    if (!meter_take(exchange, data.length))
        return;
    exchange->record.bytes_up += data.length;
    if (!pace_request_data(exchange, data.length))
        exchange_end(exchange, failure_of(REFUSAL_OVERLOADED, memory_is_spent));
    else if (exchange->hold)
        hold_take_data(exchange, data);
    else
        exchange_forward_data(exchange, data);
}

static void on_request_finish(struct http_end *end, struct http_fields *trailers)
{
    struct exchange *exchange = from_client(end);
    if (!meter_take_trailers(exchange, trailers))
        return;
    if (!pace_request_finish(exchange, http_fields_size(trailers))) {
        exchange_end(exchange, failure_of(REFUSAL_OVERLOADED, memory_is_spent));
        return;
    }
    if (trailers->count && exchange->type->request_trailers)
        exchange->type->request_trailers(exchange, trailers);
    if (exchange->hold && end->peer)
        hold_take_finish(exchange, trailers);
    else
        exchange_forward_finish(exchange, trailers);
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
        exchange->record.rule = meter_find_rule(exchange, failure.detail);
    exchange_end(exchange, failure);
}

static struct exchange *from_origin(struct http_end *end)
{
    return CONTAINER_OF(end, struct exchange, origin);
}

static void on_reply_head(struct http_end *end, struct http_head *head)
{
    struct exchange *exchange = from_origin(end);
    if (!exchange->type->reply_head)
        http_send_head(&exchange->client, head);
    else if (!exchange->type->reply_head(exchange, head))
        return;
    if (!http_is_interim(head))
        exchange->record.status = (uint16_t)head->status;
}

static void on_reply_data(struct http_end *end, struct slice data)
{
    struct exchange *exchange = from_origin(end);
    exchange->record.bytes_down += data.length;
    pace_reply_data(exchange, data.length);
    if (exchange->type->reply_data)
        exchange->type->reply_data(exchange, data);
    else
        http_send_data(&exchange->client, data);
}

static void on_reply_finish(struct http_end *end, struct http_fields *trailers)
{
    struct exchange *exchange = from_origin(end);
    if (exchange->type->reply_finish)
        exchange->type->reply_finish(exchange, trailers);
    else
        http_send_finish(&exchange->client, trailers);
}

static void on_origin_flow(struct http_end *end)
{
    pace_origin_flow(from_origin(end));
    http_set_full(&from_origin(end)->client, end->paused);
    if (from_origin(end)->hold)
        hold_resume(from_origin(end));
}

static void on_origin_closed(struct http_end *end, struct failure failure)
{
    exchange_end(from_origin(end), failure);
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    if (exchange->hold)
        hold_drop(exchange);
    if (exchange->type->release)
        exchange->type->release(exchange);
    pace_close(exchange);
    if (exchange->quota)
        tenant_quota_give_back(exchange->quota, RESOURCE_EXCHANGES, 1);
    tenant_quota_release(exchange->quota);
    policy_context_leave(exchange->policy_context);
    tenant_release(exchange->tenant);
    arena_free(&exchange->arena);
    free(exchange);
}

struct exchange *exchange_new(struct policy_context *policy_context, struct tenant *tenant,
                              const struct exchange_type *type)
{
    static const struct http_handlers requests = {
        on_request_head, on_request_data, on_request_finish, on_client_flow, on_client_closed};
    static const struct http_handlers replies = {on_reply_head, on_reply_data, on_reply_finish,
                                                 on_origin_flow, on_origin_closed};
    struct exchange *exchange = allocate(type->size);
    exchange->client.handlers = &requests;
    exchange->origin.handlers = &replies;
    exchange->type = type;
    exchange->worker = policy_context->worker;
    exchange->policy_context = policy_context;
    exchange->policy = policy_context->policy;
    exchange->tenant = tenant_hold(tenant);
    exchange->sandbox =
        tenant ? tenant->sandbox : slice_of(policy_context->worker->process->sandbox);
    exchange->started = microseconds();
    exchange->record.id = policy_context->worker->next_id++;
    exchange->release.run = release;
    policy_context_enter(policy_context);
    list_append(&policy_context->worker->exchanges, &exchange->link);
    early_records_expect(policy_context->worker);
    return exchange;
}
