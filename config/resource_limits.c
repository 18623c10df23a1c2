#include "config/resource_limits.h"

#include "config/node.h"

enum {
    LEAST_MEMORY = 16 << 20,
    MOST_PROCESSES = 4 << 20, /* the kernel's own limit */
    MOST_CPUS = 4096,
};

static bool parse_percent(struct slice text, uint64_t *percent)
{
    struct slice whole = text;
    struct slice decimals = SLICE("0");
    if (slice_has(text, '.'))
        slice_cut(text, '.', &whole, &decimals);
    uint64_t units = 0;
    uint64_t fraction = 0;
    if (!slice_to_number(whole, MOST_CPUS, &units) || decimals.length > 2 ||
        !slice_to_number(decimals, 99, &fraction))
        return false;
    *percent = units * 100 + (decimals.length == 1 ? fraction * 10 : fraction);
    return *percent > 0 && *percent <= (uint64_t)MOST_CPUS * 100;
}

bool resource_limit_parse(const char *name, struct slice text, struct resource_limits *limits,
                          struct error *error)
{
    if (strcmp(name, "memory") == 0)
        return (size_parse(text, &limits->memory) && limits->memory >= LEAST_MEMORY) ||
               error_set(error, "takes a size of at least 16MiB, such as 4GiB");
    if (strcmp(name, "processes") == 0)
        return (slice_to_number(text, MOST_PROCESSES, &limits->processes) && limits->processes) ||
               error_set(error, "takes a number from 1 to %d", MOST_PROCESSES);
    return parse_percent(text, &limits->cpu_percent) ||
           error_set(error, "takes a number from 0.01 to %d, such as 2 or 0.5", MOST_CPUS);
}
