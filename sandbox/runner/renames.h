/*
 * Lets the command rename any folder. In a user namespace, overlayfs refuses with EXDEV to rename
 * one that a lower layer has; mv(1) copes with that, but git and most programs do not. So the
 * kernel holds each rename (seccomp_unotify(2)) while a thread of the shim rebuilds such a folder
 * in the upper layer. This enforces nothing, and the thread has no more rights than the command.
 * A process can have only one such thread, so this one also serves foreground.h, over `channel`.
 */
#pragma once

#include "lib/base/error.h"

/* Applies to the calling thread, which must rename nothing itself, and to all that it starts. */
MUST_CHECK bool renames_assist(int channel, struct error *error);
