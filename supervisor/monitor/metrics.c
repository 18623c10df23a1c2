#include "supervisor/monitor/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ipc/connection_stats.h"
#include "lib/base/file.h"
#include "lib/base/table.h"

enum {
    POLICY_LIMIT = 1024,
    MICROSECONDS = 1000 * 1000,
};

/* Upper bounds in milliseconds. A model's reply may stream for minutes. */
static const uint32_t buckets[] = {1,    5,    10,   25,    50,    100,   250,   500,
                                   1000, 2500, 5000, 10000, 30000, 60000, 300000};

struct account {
    struct link link;
    struct buffer name;
    struct buffer label;                  /* policy="NAME" */
    uint64_t decisions[2][REFUSAL_COUNT]; /* first by whether it was allowed */
    uint64_t bytes_up;
    uint64_t bytes_down;
    struct token_usage tokens;
};

struct metrics {
    struct list accounts; /* the first has no name, and takes the records that fit no other */
    struct table by_name;
    uint64_t durations[COUNT_OF(buckets) + 1];
    uint64_t total_duration; /* in microseconds */
    uint64_t lost_records;
    uint64_t events[METRICS_EVENT_COUNT];
    int stats_file;
    struct connection_stats *stats;
};

static struct account *account_of(struct link *link)
{
    return CONTAINER_OF(link, struct account, link);
}

static struct account *add_account(struct metrics *metrics, struct slice name)
{
    struct account *account = allocate(sizeof *account);
    buffer_append(&account->name, name);
    buffer_append(&account->label, SLICE("policy=\""));
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (c >= ' ' && c <= '~' && !slice_has(SLICE("\"\\%"), c))
            buffer_put_u8(&account->label, (uint8_t)c);
        else
            buffer_printf(&account->label, "%%%02X", (uint8_t)c);
    }
    buffer_put_u8(&account->label, '"');
    list_append(&metrics->accounts, &account->link);
    return account;
}

struct metrics *metrics_new(struct error *error)
{
    struct metrics *metrics = allocate(sizeof *metrics);
    add_account(metrics, SLICE(""));
    metrics->stats_file = connection_stats_make_file(error);
    if (metrics->stats_file >= 0)
        metrics->stats = connection_stats_map(metrics->stats_file, error);
    if (metrics->stats)
        return metrics;
    metrics_free(metrics);
    return NULL;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    table_free(&metrics->by_name);
    for (struct link *link = NULL; (link = list_shift(&metrics->accounts));) {
        struct account *account = account_of(link);
        buffer_free(&account->name);
        buffer_free(&account->label);
        free(account);
    }
    connection_stats_unmap(metrics->stats);
    descriptor_close(&metrics->stats_file);
    free(metrics);
}

int metrics_stats_file(const struct metrics *metrics)
{
    return metrics->stats_file;
}

void metrics_lose_proxy(struct metrics *metrics)
{
    for (size_t i = 0; metrics && i < WORKER_LIMIT; i++)
        atomic_store(&metrics->stats->slots[i].open, 0);
}

void metrics_add_policy(struct metrics *metrics, struct slice name)
{
    if (!metrics || !name.length || metrics->by_name.count == POLICY_LIMIT ||
        table_get(&metrics->by_name, name))
        return;
    struct account *account = add_account(metrics, name);
    table_put(&metrics->by_name, buffer_slice(&account->name), account);
}

/* A refusal takes no time, and a tunnel or WebSocket lasts as long as its users like. */
static bool has_latency(const struct audit_record *record)
{
    return record->allowed && !record->is_websocket &&
           (slice_is(record->scheme, "https") || slice_is(record->scheme, "http"));
}

static void count_duration(struct metrics *metrics, uint64_t duration)
{
    size_t i = 0;
    while (i < COUNT_OF(buckets) && duration > (uint64_t)buckets[i] * 1000)
        i++;
    metrics->durations[i]++;
    metrics->total_duration += duration;
}

void metrics_count_record(struct metrics *metrics, const struct audit_record *record)
{
    if (!metrics)
        return;
    if (record->lost) {
        metrics->lost_records += record->lost;
        return;
    }
    struct account *account = table_get(&metrics->by_name, record->policy);
    if (!account)
        account = account_of(metrics->accounts.first);
    account->tokens = token_usage_sum(account->tokens, record->new_tokens);
    if (record->is_early)
        return;
    account->decisions[record->allowed][record->refusal]++;
    account->bytes_up += record->bytes_up;
    account->bytes_down += record->bytes_down;
    if (has_latency(record))
        count_duration(metrics, record->duration);
}

void metrics_count(struct metrics *metrics, enum metrics_event event)
{
    if (metrics)
        metrics->events[event]++;
}

/* The samples that follow a HELP line. */
struct family {
    struct buffer *output;
    const char *name;
};

static struct family begin(struct buffer *output, const char *name, const char *type,
                           const char *help)
{
    buffer_printf(output, "# HELP keyhole_%s %s\n# TYPE keyhole_%s %s\n", name, help, name, type);
    return (struct family){output, name};
}

static void put(struct family family, uint64_t value)
{
    buffer_printf(family.output, "keyhole_%s %" PRIu64 "\n", family.name, value);
}

PRINTF_LIKE(3, 4)
static void put_labelled(struct family family, uint64_t value, const char *labels, ...)
{
    buffer_printf(family.output, "keyhole_%s{", family.name);
    va_list arguments;
    va_start(arguments, labels);
    buffer_vprintf(family.output, labels, arguments);
    va_end(arguments);
    buffer_printf(family.output, "} %" PRIu64 "\n", value);
}

static const char *reason_of(enum refusal refusal)
{
    return refusal ? refusal_code(refusal) : "none";
}

/* Refusals that share a code must share a series, which the first of them stands for. */
static enum refusal first_with_code(enum refusal refusal)
{
    enum refusal first = REFUSAL_NONE;
    while (strcmp(reason_of(first), reason_of(refusal)) != 0)
        first++;
    return first;
}

static void write_reasons(struct family family, const struct account *account, bool allowed)
{
    uint64_t counts[REFUSAL_COUNT] = {0};
    for (enum refusal refusal = REFUSAL_NONE; refusal < REFUSAL_COUNT; refusal++) {
        if (account->decisions[allowed][refusal])
            counts[first_with_code(refusal)] += account->decisions[allowed][refusal];
    }
    for (enum refusal refusal = REFUSAL_NONE; refusal < REFUSAL_COUNT; refusal++) {
        if (counts[refusal] || (allowed && !refusal))
            put_labelled(family, counts[refusal], "%.*s,decision=\"%s\",reason=\"%s\"",
                         SLICE_PRINT(buffer_slice(&account->label)), allowed ? "allow" : "deny",
                         reason_of(refusal));
    }
}

static void write_accounts(const struct metrics *metrics, struct buffer *output)
{
    struct family family = begin(output, "decisions_total", "counter",
                                 "Requests, tunnels and refusals that have ended.");
    LIST_EACH (link, &metrics->accounts) {
        write_reasons(family, account_of(link), true);
        write_reasons(family, account_of(link), false);
    }
    family = begin(output, "transferred_bytes_total", "counter",
                   "Bytes of the bodies and tunnels that have ended; up is towards origins.");
    LIST_EACH (link, &metrics->accounts) {
        const struct account *account = account_of(link);
        struct slice label = buffer_slice(&account->label);
        put_labelled(family, account->bytes_up, "%.*s,direction=\"up\"", SLICE_PRINT(label));
        put_labelled(family, account->bytes_down, "%.*s,direction=\"down\"", SLICE_PRINT(label));
    }
    family = begin(output, "tokens_total", "counter",
                   "Tokens that models have reported; cached is a part of input.");
    LIST_EACH (link, &metrics->accounts) {
        struct token_usage tokens = account_of(link)->tokens;
        struct slice label = buffer_slice(&account_of(link)->label);
        put_labelled(family, tokens.input, "%.*s,kind=\"input\"", SLICE_PRINT(label));
        put_labelled(family, tokens.output, "%.*s,kind=\"output\"", SLICE_PRINT(label));
        put_labelled(family, tokens.cached, "%.*s,kind=\"cached\"", SLICE_PRINT(label));
    }
}

static void write_durations(const struct metrics *metrics, struct buffer *output)
{
    begin(output, "request_duration_seconds", "histogram",
          "Time from the head of an allowed HTTP request to the end of its reply.");
    struct family bucket = {output, "request_duration_seconds_bucket"};
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(buckets); i++) {
        count += metrics->durations[i];
        put_labelled(bucket, count, "le=\"%g\"", buckets[i] / 1000.0);
    }
    count += metrics->durations[COUNT_OF(buckets)];
    put_labelled(bucket, count, "le=\"+Inf\"");
    buffer_printf(output, "keyhole_request_duration_seconds_sum %" PRIu64 ".%06" PRIu64 "\n",
                  metrics->total_duration / MICROSECONDS, metrics->total_duration % MICROSECONDS);
    put((struct family){output, "request_duration_seconds_count"}, count);
}

static void write_connections(const struct connection_stats *stats, struct buffer *output)
{
    uint64_t open = 0;
    uint64_t accepted = 0;
    for (size_t i = 0; i < WORKER_LIMIT; i++) {
        open += atomic_load(&stats->slots[i].open);
        accepted += atomic_load(&stats->slots[i].accepted);
    }
    put(begin(output, "connections_open", "gauge", "Connections from clients that are open."),
        open);
    put(begin(output, "connections_total", "counter", "Connections accepted from clients."),
        accepted);
}

static void write_events(const uint64_t *events, struct buffer *output)
{
    struct family family = begin(output, "secret_refreshes_total", "counter",
                                 "Loadings of a secret by the broker, the first included.");
    put_labelled(family, events[METRICS_SECRET_REFRESHED], "outcome=\"ok\"");
    put_labelled(family, events[METRICS_SECRET_FAILED], "outcome=\"failed\"");
    family = begin(output, "restarts_total", "counter", "Restarts of a process that had died.");
    for (enum child_kind kind = 0; kind < CHILD_KIND_COUNT; kind++)
        put_labelled(family, events[METRICS_RESTARTED + kind], "role=\"%s\"",
                     child_kind_name(kind));
    family = begin(output, "reloads_total", "counter", "Reloads that were asked for.");
    put_labelled(family, events[METRICS_RELOADED], "outcome=\"ok\"");
    put_labelled(family, events[METRICS_RELOAD_FAILED], "outcome=\"failed\"");
    put(begin(output, "approvals_waiting", "gauge", "Requests that wait for the operator."),
        events[METRICS_APPROVAL_ARRIVED] - events[METRICS_APPROVAL_LEFT]);
}

void metrics_write(const struct metrics *metrics, bool is_ready, struct buffer *output)
{
    write_accounts(metrics, output);
    write_durations(metrics, output);
    write_connections(metrics->stats, output);
    write_events(metrics->events, output);
    put(begin(output, "audit_records_lost_total", "counter",
              "Records of refusals that were dropped because the audit log was behind."),
        metrics->lost_records);
    put(begin(output, "ready", "gauge", "1 while /readyz succeeds."), is_ready);
    put_labelled(begin(output, "build_info", "gauge", "Always 1."), 1, "version=\"%s\"",
                 KEYHOLE_VERSION);
}
