/* `serve --tenant-connections` and `--memory`: the limits that keep tenants apart. */
#pragma once

#include "cli/arguments.h"
#include "supervisor/supervisor.h"

#define FAIRNESS_HELP                                                                              \
    "  --tenant-connections N\n"                                                                   \
    "                       how many one ticket's name or one gateway may keep open\n"             \
    "                       (default: 1024)\n"                                                     \
    "  --memory SIZE        for requests and replies on their way, shared fairly\n"                \
    "                       (default: 512MiB, or half of a cgroup's limit if less)\n"

/* {0} is no flags. */
struct fairness {
    unsigned connections; /* once checked: 0 if there are no tenants */
    uint64_t memory;      /* or 0 */
};

/* False if the current flag is another one. */
bool fairness_take(struct fairness *fairness, struct arguments *arguments);
/* Once all flags are read. */
void fairness_check(struct fairness *fairness, bool has_tenants, const struct arguments *arguments);
void fairness_apply(const struct fairness *fairness, struct supervisor_options *options);
