/* Why a command that the caller has is not found in the sandbox. */
#pragma once

#include "sandbox/files/view.h"

/*
 * Looks `command` up in the caller's PATH, and returns the --share flags that would show it, quoted
 * for a shell, for the caller to free. Null if there is no such command, or it is not hidden.
 */
char *hint_shares(const struct view *view, const struct policy *policy, const char *state_folder,
                  const char *command);
