/* Has bubblewrap build the view and start the shim in it. */
#pragma once

#include "sandbox/view.h"
#include "sandbox/words.h"

/* Adds bubblewrap's absolute path and its arguments. Call this outside the new user namespace. */
MUST_CHECK bool bubblewrap_make_command(const struct view *view, int channel, struct words *command,
                                        struct error *error);

/* Its standard error becomes `complaints`. Returns only on failure. */
void bubblewrap_execute(const struct words *command, const struct view *view, int channel,
                        int complaints, struct error *error);
