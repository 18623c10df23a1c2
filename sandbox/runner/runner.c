#include "sandbox/runner/runner.h"

#include "lib/base/memory.h"
#include "policy/isolation.h"
#include "sandbox/network/literals.h"

static const struct runner namespace_runner;

static const struct runner *const runners[ISOLATION_COUNT] = {
    [ISOLATION_NAMESPACE] = &namespace_runner,
    [ISOLATION_GVISOR] = &gvisor_runner,
    [ISOLATION_VM] = &vm_runner,
};

const struct runner *runner_of(enum isolation isolation)
{
    return runners[isolation];
}

/* Where the proxy listens on the sandbox's loopback. */
static void list_proxy_ports(const struct policy *policy, struct words *ports)
{
    SCOPED(literals_free) struct literals literals = literals_find(policy);
    WORDS_ADD(ports, "80", "443");
    for (size_t i = 0; i < literals.count; i++) {
        const struct address *address = &literals.items[i].address;
        if (address_equal(address, &loopback_ipv4) || address_equal(address, &loopback_ipv6))
            words_add_format(ports, "%u", literals.items[i].port);
    }
    words_sort(ports);
}

bool runner_prepare(enum isolation isolation, const struct runner_options *options,
                    struct view *view, struct launch *launch, struct error *error)
{
    const struct runner *runner = runner_of(isolation);
    if (options->emulates && isolation != ISOLATION_VM)
        return error_set(error, "--emulate needs --isolation vm");
    if (options->kernel_folder && isolation != ISOLATION_VM)
        return error_set(error, "--kernel needs --isolation vm");
    launch->isolation = isolation;
    launch->emulates = options->emulates;
    if (runner->has_own_loopback)
        list_proxy_ports(options->policy, &launch->ports);
    return !runner->prepare || runner->prepare(options, view, &launch->settings, error) ||
           error_wrap(error, "--isolation %s", isolation_name(isolation));
}

bool runner_finish(const struct view *view, struct launch *launch, struct error *error)
{
    const struct runner *runner = runner_of(launch->isolation);
    return !runner->finish || runner->finish(view, &launch->settings, error) ||
           error_wrap(error, "--isolation %s", isolation_name(launch->isolation));
}
