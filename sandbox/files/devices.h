/*
 * The sandbox's /dev/null and its like are mounts of the host's nodes. Their owner, normally root,
 * needs no capability to change their modes for the whole machine.
 */
#pragma once

#include "lib/base/error.h"

/*
 * Makes the nodes that our uid owns read-only mounts, in a new mount namespace for bubblewrap to
 * copy them from. The devices stay writable. Call this inside the new user namespace.
 */
MUST_CHECK bool devices_protect(struct error *error);
