/*
 * The audit log's one writer. It takes binary records from the roles' workers and appends them as
 * JSON lines. What cannot be written is kept and tried again, and meanwhile the log is "failing".
 */
#pragma once

#include "lib/audit/record.h"
#include "lib/net/loop.h"

struct audit_log;

struct audit_log_owner {
    void *context;
    void (*on_record)(void *context, const struct audit_record *record);
    /* `problem` is null when the log can be written again. */
    void (*on_state)(void *context, const char *problem);
};

/* Opens `path` for appending, without ever blocking on a pipe; or -1. */
MUST_CHECK int audit_log_open(const char *path, struct error *error);

/* The descriptor stays the caller's. */
struct audit_log *audit_log_new(struct loop *loop, int descriptor, struct audit_log_owner owner);
/* Runs the loop until every feed has ended, and writes what it can. False if records were lost. */
MUST_CHECK bool audit_log_close(struct audit_log *log);

/* Takes a socket on which a worker sends records. Only the broker's may name secrets. */
void audit_log_add_feed(struct audit_log *log, int descriptor, bool from_broker);
void audit_log_event(struct audit_log *log, const char *event, const char *sandbox,
                     const char *detail);
void audit_log_action(struct audit_log *log, const struct audit_action *action);

/* Null while all is well. */
const char *audit_log_problem(const struct audit_log *log);
