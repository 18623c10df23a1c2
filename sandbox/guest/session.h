/*
 * In the guest, the other end of one stand-in. It does for a monitor (sandbox/runner/exec.h) what
 * `keyhole exec` does outside.
 */
#pragma once

#include "sandbox/runner/runner.h"

/* In a new fork of process 1. It ends when the stream does. */
_Noreturn void session_become(const struct runner *runner, int stream);
