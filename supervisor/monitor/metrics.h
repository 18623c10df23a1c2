/*
 * The supervisor's counters, and their text in Prometheus's exposition format. Every label's value
 * is a literal of ours or a name given to metrics_add_policy(): nothing that a child process sends
 * becomes one.
 *
 * Where `metrics` is not const it may be null, and then nothing is counted.
 */
#pragma once

#include "ipc/audit_record.h"
#include "ipc/control.h"

struct metrics;

enum metrics_event {
    METRICS_SECRET_REFRESHED,
    METRICS_SECRET_FAILED,
    METRICS_RESTARTED, /* plus the child's kind */
    METRICS_LAST_RESTARTED = METRICS_RESTARTED + CHILD_KIND_COUNT - 1,
    METRICS_RELOADED,
    METRICS_RELOAD_FAILED,
    METRICS_APPROVAL_ARRIVED,
    METRICS_APPROVAL_LEFT,
    METRICS_EVENT_COUNT,
};

MUST_CHECK struct metrics *metrics_new(struct error *error);
void metrics_free(struct metrics *metrics);

/* For the proxy: see ipc/connection_stats.h. It stays ours. */
int metrics_stats_file(const struct metrics *metrics);
/* The proxy has gone, and its connections with it. */
void metrics_lose_proxy(struct metrics *metrics);

/* A policy is in force under this name, which is copied. Its counters outlast it. */
void metrics_add_policy(struct metrics *metrics, struct slice name);

/* Takes any record. Of an early one, only the new tokens count. */
void metrics_count_record(struct metrics *metrics, const struct audit_record *record);
void metrics_count(struct metrics *metrics, enum metrics_event event);

void metrics_write(const struct metrics *metrics, bool is_ready, struct buffer *output);
