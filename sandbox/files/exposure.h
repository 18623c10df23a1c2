/*
 * Refuses a view that shows too much. Nothing is hidden under a mount instead: a mount over a file
 * falls off when the host renames over that file.
 */
#pragma once

#include "policy/policy.h"
#include "sandbox/files/view.h"

/* `options` are those that made the view. The message names the path and the fix. */
MUST_CHECK bool exposure_check(const struct view *view, const struct view_options *options,
                               const struct policy *policy, struct error *error);

/* Refuses a link in the sandbox's home that would divert a mount. Call it on the complete view. */
MUST_CHECK bool exposure_check_mount_points(const struct view *view, struct error *error);

/* The part of exposure_check() that is about the files and helpers of secrets. */
MUST_CHECK bool exposure_check_secrets(const struct view *view, const struct policy *policy,
                                       struct error *error);

/*
 * Refuses a view from which the file at `path` could be changed, replaced or made: for a program
 * that runs outside the sandbox, or a file that a later run would trust. `what` is for the message.
 */
MUST_CHECK bool exposure_check_unwritable(const struct view *view, const char *what,
                                          const char *path, struct error *error);

/* Refuses a path through a link that an earlier run could have planted. */
MUST_CHECK bool exposure_check_links(const struct view *view, const char *path,
                                     struct error *error);
