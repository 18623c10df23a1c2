/*
 * An interactive shell notes the terminal's process group, takes the terminal, and hands it back as
 * it exits. The group of `keyhole run` has no number in the sandbox and shows as 0, so handing back
 * fails, and dash then exits with 2. So the shim has `keyhole run` carry out that one call.
 */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

/* Has the kernel hold each tcsetpgrp(3): see seccomp_unotify(2). */
bool foreground_add_rule(scmp_filter_ctx filter);
/* For such a call: true if it is dealt with, and false if the kernel is to go on with it. */
bool foreground_hand_back(const struct seccomp_notif *request, int channel);
