/*
 * Refuses a view that shows too much. Nothing is hidden under a mount instead: a mount over a file
 * falls off when the host renames over that file.
 */
#pragma once

#include "config/policy.h"
#include "sandbox/view.h"

/* `options` are those that made the view. The message names the path and the fix. */
MUST_CHECK bool exposure_check(const struct view *view, const struct view_options *options,
                               const struct policy *policy, struct error *error);
