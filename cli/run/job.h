/*
 * Job control for the command: passes signals in, and its stops and exit status out to the shell.
 */
#pragma once

#include "lib/net/loop.h"
#include "sandbox/runner/sandbox.h"

struct job_result {
    int status;
    int exec_errno; /* not 0 if the command could not be started */
};

/*
 * Starts the command and runs the loop until the sandbox is empty. The signals that it passes on
 * stay blocked afterwards, so that a second Ctrl-C cannot cut the audit log short.
 */
MUST_CHECK bool job_run(struct loop *loop, struct sandbox *sandbox, const struct launch *launch,
                        struct job_result *result, struct error *error);
