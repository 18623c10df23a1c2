/*
 * The audit log's one writer. It takes binary records from each worker thread and appends them as
 * JSON lines. What cannot be written is kept and retried, and meanwhile the log is "failing".
 */
#pragma once

#include "ipc/audit_record.h"
#include "lib/net/loop.h"
#include "supervisor/audit_file.h"

struct audit_log;

struct audit_log_owner {
    void *context;
    /* For every record, including early ones and reports of losses. */
    void (*on_record)(void *context, const struct audit_record *record);
    /* `problem` is null when the log can be written again. */
    void (*on_state)(void *context, const char *problem);
};

/* The file stays the caller's. */
struct audit_log *audit_log_new(struct loop *loop, struct audit_file *file,
                                struct audit_log_owner owner);
/* As audit_file_reopen(). What the old file could not take goes to the new one. */
MUST_CHECK bool audit_log_reopen(struct audit_log *log, struct error *error);
/* Stops pausing the feeds, since a child does not exit until its records have been read. */
void audit_log_begin_closing(struct audit_log *log);
/* Runs the loop until every feed has ended, and writes what it can. False if records were lost. */
MUST_CHECK bool audit_log_close(struct audit_log *log);

/* Takes a socket on which a worker sends records. Only the broker's may name secrets. */
void audit_log_add_feed(struct audit_log *log, int descriptor, bool from_broker);
void audit_log_start(struct audit_log *log, const char *sandbox, const char *policy_path,
                     bool is_learning);
void audit_log_event(struct audit_log *log, const char *event, const char *sandbox,
                     const char *detail);
void audit_log_action(struct audit_log *log, const struct audit_action *action);
/*
 * For an action that happens only if it is logged. False if the log is failing, and then the line
 * is taken back, unless its start is in the file already.
 */
MUST_CHECK bool audit_log_try_action(struct audit_log *log, const struct audit_action *action,
                                     struct error *error);

/* Null while all is well. */
const char *audit_log_problem(const struct audit_log *log);
