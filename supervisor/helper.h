/*
 * A short-lived process that prints a secret. Its output waits in a pipe that the supervisor never
 * reads, and is passed on only if the process succeeds. Its process group ends with it.
 */
#pragma once

#include "lib/base/process.h"
#include "lib/net/loop.h"

/* Set the first two. It lives in its owner. */
struct helper {
    struct loop *loop;
    /* `output` is the callee's to close; or it is -1, and `problem` says why. */
    void (*done)(struct helper *helper, int output, const struct error *problem);

    pid_t pid; /* 0 while none is running */
    const char *name;
    int output;
    int complaint;
    uint64_t deadline;
    const char *killed_for;
    uint64_t retry_at; /* the token helper failed, and its endpoint wants no request until then */
    struct watch ended;
    struct timer check;
};

/*
 * Fills in the plan's descriptors 1 and 2. Standard error is thrown away unless `is_ours`: another
 * program's could hold a secret. Calls back once, before it returns if the helper cannot start.
 */
void helper_start(struct helper *helper, struct process_plan *plan, bool is_ours, uint32_t timeout);

/* Ends it and all that it has started. The callback follows. Does nothing if none is running. */
void helper_kill(struct helper *helper, const char *reason);
