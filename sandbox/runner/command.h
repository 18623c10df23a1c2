/* What the shim does alike for the run's command and for those of `keyhole exec`. */
#pragma once

#include "sandbox/runner/launch.h"

enum {
    /* The descriptor on which a command's parent reports. */
    COMMAND_CHANNEL = 3,
    STATUS_SHIM_FAILED = 125,
    STATUS_SIGNAL_BASE = 128,
};

/* Moves `channel` to COMMAND_CHANNEL. Above that, only limits.h and host.h keep descriptors. */
MUST_CHECK bool command_keep_channel(int channel, struct error *error);
/* Makes it standard input, output and error. */
MUST_CHECK bool command_set_streams(int descriptor);
/* A descriptor that is readable while SIGCHLD is pending, or -1. */
MUST_CHECK int command_watch_children(void);
/* In the child. If the command cannot be executed, it says why on the channel. */
_Noreturn void command_become(const struct launch *launch);
/* From the status that waitpid() gives for an ended process to the one that a shell gives. */
int command_status(int status);
