/* `serve --tenant-connections`, and what else a service with several tenants needs. */
#pragma once

#include "cli/arguments.h"
#include "cli/supervisor/supervisor.h"

#define FAIRNESS_HELP                                                                              \
    "  --tenant-connections N\n"                                                                   \
    "                       how many one ticket's name or one gateway may keep open\n"             \
    "                       (default: 1024)\n"

/* {0} is no flags. */
struct fairness {
    unsigned connections; /* once checked: 0 if there are no tenants */
};

/* False if the current flag is another one. */
bool fairness_take(struct fairness *fairness, struct arguments *arguments);
/* Once all flags are read. */
void fairness_check(struct fairness *fairness, bool has_tenants, const struct arguments *arguments);
void fairness_apply(const struct fairness *fairness, struct supervisor_options *options);
