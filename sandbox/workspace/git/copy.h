/*
 * Gives the command a git folder of its own in place of the host's: a copy of the refs, the index
 * and the harmless settings, which borrows the host's objects. Call these in a short-lived process,
 * since the host's settings may hold keys.
 */
#pragma once

#include "sandbox/workspace/git/repository.h"
#include "sandbox/workspace/plan.h"

/* In the run's folder, and in the sandbox. */
#define USER_SETTINGS_FILE "/gitconfig"
#define USER_SETTINGS_PATH "/etc/gitconfig"
/* And then a git folder's path: its HEAD as the host had it at the start. */
#define FIRST_HEADS_FOLDER "/heads"
#define USER_IGNORE_FILE "/gitignore"
#define USER_IGNORE_PATH "/.keyhole/gitignore"

/*
 * Makes the copy in the base layer, and has the plan hold whatever the host's settings and hooks
 * point to. With `user`, adds to it those of the user's own settings that the command gets.
 */
MUST_CHECK bool git_copy(struct plan *plan, const struct repository *repository,
                         struct buffer *user, struct error *error);
/* The same without a copy, for a folder that need not be in a repository. */
MUST_CHECK bool git_read_surroundings(struct plan *plan, const char *folder, struct buffer *user,
                                      struct error *error);
