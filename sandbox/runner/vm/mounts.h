/* In the guest: builds the sandbox's file view from qemu's exports, and makes it the root. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Takes the steps of settings.h. */
MUST_CHECK bool mounts_enter_view(char **steps, uid_t user, gid_t group, struct error *error);
