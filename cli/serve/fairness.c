#include "cli/serve/fairness.h"

#include <sys/resource.h>

#include "config/node.h"
#include "supervisor/memory_limit.h"

#define MEMORY_MOST ((uint64_t)1 << 40)

enum {
    DEFAULT_CONNECTIONS = 1024,
    MOST_CONNECTIONS = 65536,
};

bool fairness_take(struct fairness *fairness, struct arguments *arguments)
{
    const char *size = NULL;
    if (arguments_value(arguments, "--memory", &size)) {
        if (!size_parse(slice_of(size), &fairness->memory) || fairness->memory < MEMORY_LEAST ||
            fairness->memory > MEMORY_MOST)
            arguments_fail(arguments, "--memory takes a size from 16MiB to 1TiB, such as 512MiB");
        return true;
    }
    return arguments_number(arguments, "--tenant-connections", 1, MOST_CONNECTIONS,
                            &fairness->connections);
}

void fairness_check(struct fairness *fairness, bool has_tenants, const struct arguments *arguments)
{
    if (fairness->connections && !has_tenants)
        arguments_fail(arguments, "--tenant-connections needs --policies or --tickets");
    if (!fairness->connections && has_tenants)
        fairness->connections = DEFAULT_CONNECTIONS;
}

void fairness_apply(const struct fairness *fairness, struct supervisor_options *options)
{
    options->tenant_connections = fairness->connections;
    options->memory = fairness->memory;

    /* Each policy takes a descriptor, two during a reload, and more while its helpers run. */
    struct rlimit files;
    if (fairness->connections && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}
