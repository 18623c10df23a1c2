#include "filter/record.h"

#include <time.h>

#include "filter/credential.h"
#include "policy/telemetry.h"
#include "worker/child_process.h"

enum {
    EARLY_AGE = 5000,     /* both in milliseconds */
    LEAST_INTERVAL = 100, /* between two walks of the worker's exchanges */
};

static uint64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void record_name_secrets(const struct exchange *exchange, secret_set secrets, struct buffer *names)
{
    const struct policy *policy = exchange->policy;
    for (size_t i = 0; secrets && i < policy->secret_count; i++) {
        if (!secret_set_has(secrets, i))
            continue;
        if (buffer_length(names))
            buffer_put_u8(names, ',');
        buffer_append(names, policy->secrets[i].name);
    }
    if (policy_own_secrets(policy, secrets) != secrets)
        buffer_printf(names, "%s(captured)", buffer_length(names) ? "," : "");
}

/* A script may put its proxy's URL where another belongs. */
static size_t find_ticket(const struct exchange *exchange, struct slice text)
{
    return exchange->worker->ticket_cache.verifier ? ticket_cut_off(text).length : text.length;
}

/* A list that is cut never ends with a whole line, so that the log can say that there was more. */
static struct slice list_operations(const struct exchange *exchange)
{
    struct slice all = buffer_slice(&exchange->operations);
    struct slice kept = slice_take(all, AUDIT_TEXT_LIMIT);
    kept = slice_take(kept, find_ticket(exchange, kept));
    return slice_take(kept, kept.length -
                                (kept.length < all.length && slice_ends_with(kept, SLICE("\n"))));
}

static bool is_for_want_of_rule(enum refusal refusal)
{
    return refusal == REFUSAL_NOT_ALLOWED || refusal == REFUSAL_SECRET_NOT_BOUND;
}

void record_write(struct exchange *exchange, enum refusal refusal, bool was_forwarded)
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
    record->allowed = record->is_early || record->is_sent || (exchange->is_answered && !refusal) ||
                      (was_forwarded && (!refusal || refusal_blames_origin(refusal)));
    record->learned = record->allowed && exchange->decision.is_learned;
    if (record->status == 0)
        record->status = (uint16_t)refusal_status(refusal);
    if (destination->host_length) {
        enum child_kind kind = exchange->worker->process->type->kind;
        record->scheme = slice_of(child_is_session(kind) ? child_kind_name(kind)
                                                         : scheme_name(destination->scheme));
        record->host = destination_host(destination);
        record->port = destination->port;
        record->is_quiet |= !record->allowed && is_for_want_of_rule(refusal) &&
                            is_telemetry(destination, record->path);
    }

    char address[ADDRESS_TEXT_SIZE];
    if (exchange->report.address.family != ADDRESS_NONE)
        record->address = address_format(&exchange->report.address, address);
    struct buffer secrets = {0};
    struct buffer scrubbed = {0};
    record_name_secrets(exchange, exchange->report.sent ? exchange->swapped : 0, &secrets);
    record_name_secrets(exchange, exchange->scrubbed, &scrubbed);
    record->scrubbed = buffer_slice(&scrubbed);
    record->secrets = buffer_slice(&secrets);
    record->operations = list_operations(exchange);
    worker_record(exchange->worker, record);
    record->address = record->secrets = record->scrubbed = record->operations = (struct slice){0};
    record->new_tokens = (struct token_usage){0};
    buffer_free(&scrubbed);
    buffer_free(&secrets);
}

void record_write_early(struct exchange *exchange)
{
    exchange->has_early_record = true;
    exchange->record.is_early = true;
    record_write(exchange, REFUSAL_NONE, false);
    exchange->record.is_early = false;
}

/* The list is in order of age. With nothing left to wait for, the timer stays off. */
static void write_early_records(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, early_records_due);
    uint64_t now = clock_now();
    LIST_EACH (link, &worker->exchanges) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, open.link);
        if (exchange->delegated || exchange->has_early_record)
            continue;
        uint64_t due = exchange->started / 1000 + EARLY_AGE + 1;
        if (due > now) {
            timer_set(timer, size_max(due - now, LEAST_INTERVAL));
            return;
        }
        record_write_early(exchange);
    }
}

void record_open(struct exchange *exchange)
{
    struct worker *worker = exchange->worker;
    exchange->started = microseconds();
    exchange->record.id = worker->next_id++;
    if (!worker->early_records_due.deadline) {
        timer_init(&worker->early_records_due, worker->loop, write_early_records);
        timer_set(&worker->early_records_due, EARLY_AGE);
    }
}

void record_client(struct exchange *exchange, struct slice address)
{
    slice_to_string(address, exchange->client_address, sizeof exchange->client_address);
    exchange->record.client = slice_of(exchange->client_address);
}

void record_request(struct exchange *exchange, const struct http_head *head)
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

void record_reply(struct exchange *exchange, const struct http_head *head)
{
    if (!http_is_interim(head))
        exchange->record.status = (uint16_t)head->status;
}

void record_tokens(struct exchange *exchange, struct token_usage more)
{
    exchange->record.tokens = token_usage_sum(exchange->record.tokens, more);
    exchange->record.new_tokens = token_usage_sum(exchange->record.new_tokens, more);
}

void record_suggestion(struct exchange *exchange, const struct request *request,
                       const struct http_head *head)
{
    const struct policy *policy = exchange->policy;
    secret_set carried = head ? credential_find_carried(policy, exchange->decision.bound, head) &
                                    ~exchange->decision.usable
                              : 0;
    SCOPED(buffer_free) struct buffer names = {0};
    record_name_secrets(exchange, carried, &names);
    if (carried)
        exchange->record.carried = arena_copy(&exchange->arena, buffer_slice(&names));

    struct buffer rule = {0};
    policy_suggest(policy, request, carried, &rule);
    /* The record would cut a longer one, and half a rule is another rule. */
    if (buffer_length(&rule) <= AUDIT_TEXT_LIMIT &&
        find_ticket(exchange, buffer_slice(&rule)) == buffer_length(&rule))
        exchange->record.suggestion = arena_copy(&exchange->arena, buffer_slice(&rule));
    buffer_free(&rule);
}
