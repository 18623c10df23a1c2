/*
 * Starts other programs. Each inherits only what its plan gives it, and is killed when we end.
 * For work in a copy of this process, see forked.h.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

#define PROCESS_DESCRIPTOR_LIMIT 6

struct process_plan {
    const char *program; /* absolute: PATH is never searched */
    const char *const *arguments;
    const char *const *environment;
    /* What it gets as 0, 1, 2 and so on, with -1 for /dev/null. They stay the caller's. */
    int descriptors[PROCESS_DESCRIPTOR_LIMIT];
    int descriptor_count;
    const char *folder; /* where it runs; null for / */
};

/*
 * It runs in a session of its own, so it has no terminal. Returns a descriptor that becomes
 * readable when it has ended, or -1.
 */
MUST_CHECK int process_start(const struct process_plan *plan, pid_t *pid, struct error *error);

/* For one that has ended or is about to. Gives the status as waitpid() does. */
int process_reap(pid_t pid);
/* The same, after killing the process and all that it has left in its process group. */
int process_end_group(pid_t pid);
/* Such as "NAME exited with status 1". */
void process_describe_end(const char *name, int status, struct error *description);

/* Starts it, waits for `timeout` milliseconds at most (-1: no limit), and ends its group. */
MUST_CHECK bool process_run(const struct process_plan *plan, int timeout, int *status,
                            struct error *error);

void signals_block_all(void);
/* Stops this process, or its whole group, by a signal that it blocks. Returns once it goes on. */
void signals_stop_self(int number, bool with_group);
