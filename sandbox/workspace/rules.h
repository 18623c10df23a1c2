/* Which paths are held from the host, and which the user asked to hide or reveal. */
#pragma once

#include <sys/types.h>

#include "sandbox/workspace/plan.h"

/* The lines of held.txt. A null ends them. */
extern const char *const held_patterns[];

/* Whether a change is held. `old` and `new` are the modes before and after it, with 0 for none. */
bool rules_hold(const struct plan *plan, const char *path, mode_t old, mode_t new);
/* Whether the name alone has it held, or leads to one that does. */
bool rules_name_held(const struct plan *plan, const char *path);
/* Those of the held files that git itself acts on, attributes aside. */
bool rules_git_acts_on(const struct plan *plan, const char *path, bool is_link);
bool is_hook_name(const char *name);
/* Attributes are harmless until they name a filter, or a diff or merge driver. */
bool is_attributes_file(const char *path);
bool attributes_name_driver(struct slice contents);

/* Adds where a path leads to PLAN_HELD or PLAN_HELD_FOR_GIT, and holds each link on the way. */
MUST_CHECK bool rules_add_held(struct plan *plan, enum plan_list list, const char *path,
                               struct error *error);

/*
 * Whether a pattern of PLAN_HIDE or PLAN_REVEAL covers a path. One that starts with / matches from
 * the root, and any other at any depth. * and ? match within one name, and ** any number of names.
 */
bool rules_match(const struct plan *plan, enum plan_list list, const char *path);
/* Whether PLAN_HIDE covers it, and PLAN_REVEAL does not. */
bool rules_hide(const struct plan *plan, const char *path);
