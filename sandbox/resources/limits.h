/* The shim's end of resources.h. The shim stays outside the limits, and puts each command under. */
#pragma once

#include "lib/base/error.h"

/* In the shim, before there is a command. */
MUST_CHECK bool limits_receive(int channel, struct error *error);
/* In a guest, in place of that: the open cgroup.procs that commands are to join. */
void limits_use_cgroup(int entrance);
/* The descriptor that limits_enter() needs, or -1. It is close-on-exec. */
int limits_descriptor(void);
/* In the process that becomes a command. */
MUST_CHECK bool limits_enter(struct error *error);
