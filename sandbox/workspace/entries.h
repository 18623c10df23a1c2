/* Turns a run's plan into entries of the sandbox's view. */
#pragma once

#include "sandbox/files/view.h"
#include "sandbox/workspace/plan.h"

/*
 * Makes each shared folder's entry show its overlay, and adds what git needs: its folders, the
 * host's objects, and the user's settings. `plan` is open where its mounts can be seen.
 */
MUST_CHECK bool entries_replace(const struct plan *plan, struct view *view, struct error *error);
