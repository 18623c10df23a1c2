#include "sandbox/filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/memory.h"

/* The other ABIs that a process can call the kernel through. Any ABI not in the filter kills. */
static const struct {
    uint32_t native;
    uint32_t other;
} companions[] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
};

/* Both can type into the terminal, for the user's shell to read once the command has gone. */
static const uint32_t terminal_requests[] = {TIOCSTI, TIOCLINUX};

/* io_uring makes sockets without a call that a filter could see. */
static const int absent_calls[] = {
    SCMP_SYS(add_key),
    SCMP_SYS(keyctl),
    SCMP_SYS(request_key),
    SCMP_SYS(io_uring_setup),
};

/* These return 0 or a negative errno, as libseccomp does. */

static int add_companions(scmp_filter_ctx filter)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(companions); i++) {
        if (companions[i].native == seccomp_arch_native())
            result = seccomp_arch_add(filter, companions[i].other);
    }
    return result;
}

static int refuse_terminal_input(scmp_filter_ctx filter)
{
    int result = 0;
    /* The kernel ignores the upper half of the request, so the comparison must too. */
    for (size_t i = 0; result == 0 && i < COUNT_OF(terminal_requests); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, terminal_requests[i]));
    return result;
}

static int refuse_absent_calls(scmp_filter_ctx filter)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(absent_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), absent_calls[i], 0);
    return result;
}

static int refuse_families(scmp_filter_ctx filter, enum scmp_compare comparison, unsigned family)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                            SCMP_A0(comparison, family, 0));
}

/* Leaves Unix, IPv4, IPv6 and netlink, which a network namespace contains. */
static int refuse_other_families(scmp_filter_ctx filter)
{
    int result = refuse_families(filter, SCMP_CMP_GT, AF_NETLINK);
    for (unsigned family = 0; result == 0 && family < AF_NETLINK; family++) {
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            result = refuse_families(filter, SCMP_CMP_EQ, family);
    }
    return result;
}

bool filter_load(struct error *error)
{
    static int (*const steps[])(scmp_filter_ctx) = {
        add_companions,        refuse_terminal_input, refuse_absent_calls,
        refuse_other_families, seccomp_load,
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? 0 : -ENOSYS;
    for (size_t i = 0; result == 0 && i < COUNT_OF(steps); i++)
        result = steps[i](filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 ||
           error_system(error,
                        "cannot load a seccomp filter (the kernel needs CONFIG_SECCOMP_FILTER)");
}
