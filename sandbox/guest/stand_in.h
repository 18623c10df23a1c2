/*
 * Takes a command's place in the sandbox while the command runs in the guest. It passes on bytes,
 * signals and the terminal's size, and stops and exits as the command does.
 */
#pragma once

#include "sandbox/runner/launch.h"

/* With all signals blocked. It reports on COMMAND_CHANNEL, as command_become() does. */
_Noreturn void stand_in_become(const struct launch *launch);
