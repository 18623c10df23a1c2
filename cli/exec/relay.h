/* Stands in for a command in the sandbox: passes on its bytes, signals, stops and exit status. */
#pragma once

#include "cli/exec/streams.h"
#include "cli/run/job.h"

/*
 * Has the monitor start the command, and returns when that has ended. The terminal is then as it
 * was. The error is empty if the channel just ended.
 */
MUST_CHECK bool relay_run(int channel, struct streams *streams, const struct launch *launch,
                          struct job_result *result, struct error *error);
