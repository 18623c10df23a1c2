/* The hosts that the user's own package managers use, for presets that were given none. */
#pragma once

#include "lib/base/words.h"

/* Whether mirrors_find() knows this preset. */
bool mirrors_can_find(const char *preset);

/*
 * Adds at least one URL, in canonical form and without a login. A process looks once for each
 * preset, so a reload does not change the hosts.
 */
MUST_CHECK bool mirrors_find(const char *preset, struct words *urls, struct error *error);
