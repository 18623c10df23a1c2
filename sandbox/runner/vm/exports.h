/*
 * Which folders qemu's 9p server exports, so that the guest has the sandbox's file view. The root
 * is never one of them: through /proc the guest could write to qemu's memory.
 */
#pragma once

#include "sandbox/files/view.h"

/* The guest has these in its own memory. A null follows the last. */
extern const char *const guest_scratch_folders[];

/* For a canonical path in the sandbox. */
bool exports_may_include(const char *folder);

/* Adds the steps of settings.h. */
MUST_CHECK bool exports_plan(const struct view *view, struct words *settings, struct error *error);
