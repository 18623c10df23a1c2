/*
 * The presets that the working folder calls for. An agent writes that folder, so only the names of
 * its files count, and whether its origin is on GitHub. Nothing in it can choose a host.
 */
#pragma once

#include <stddef.h>

#define PROJECT_NEED_LIMIT 16

struct project_need {
    const char *preset;
    const char *reason; /* fixed text, such as a lockfile's name */
};

/* Gives their number. No preset comes twice. */
size_t project_list_needs(struct project_need needs[PROJECT_NEED_LIMIT]);
