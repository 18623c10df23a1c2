/* Starts another program with nothing of ours but what it is given, and tied to our life. */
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
};

/*
 * It runs in /, in a session of its own, so with no terminal. Returns a descriptor that becomes
 * readable when it has ended, or -1.
 */
MUST_CHECK int process_start(const struct process_plan *plan, pid_t *pid, struct error *error);

/* For one that has ended or is about to. Gives the status as waitpid() does. */
int process_reap(pid_t pid);
/* Such as "NAME exited with status 1". */
void process_describe_end(const char *name, int status, struct error *description);
