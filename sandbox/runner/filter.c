#include "sandbox/runner/filter.h"

#include <errno.h>
#include <linux/ioprio.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/confine.h"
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

/* The kernel ignores the upper half of an int, so the comparison must too. */
static int refuse_pair(scmp_filter_ctx filter, int call, uint32_t first, uint32_t second)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 2,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, first),
                            SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, second));
}

/* Group 0 may be the caller's, and these would slow all of it down. */
static int refuse_group_priorities(scmp_filter_ctx filter)
{
    int result = refuse_pair(filter, SCMP_SYS(setpriority), PRIO_PGRP, 0);
    return result ? result : refuse_pair(filter, SCMP_SYS(ioprio_set), IOPRIO_WHO_PGRP, 0);
}

/*
 * Modes are stripped on the way to the host's folders, but root's command also owns what it was
 * given directly, such as the file that its output goes to.
 */
static int refuse_set_id_modes(scmp_filter_ctx filter)
{
    const struct {
        int call;
        unsigned argument;
    } calls[] = {
        {SCMP_SYS(chmod), 1},
        {SCMP_SYS(fchmod), 1},
        {SCMP_SYS(fchmodat), 2},
        {seccomp_syscall_resolve_name("fchmodat2"), 2},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < 2 * COUNT_OF(calls); i++) {
        unsigned bit = i % 2 ? S_ISUID : S_ISGID;
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), calls[i / 2].call, 1,
                                  SCMP_CMP(calls[i / 2].argument, SCMP_CMP_MASKED_EQ, bit, bit));
    }
    return result;
}

static int add_common_rules(scmp_filter_ctx filter)
{
    int result = refuse_terminal_input(filter);
    result = result ? result : refuse_absent_calls(filter);
    result = result ? result : refuse_other_families(filter);
    result = result || geteuid() != 0 ? result : refuse_set_id_modes(filter);
    return result ? result : refuse_group_priorities(filter);
}

/* An editor reads Ctrl-Z as a key, and suspends its job with kill(0, SIGTSTP). */
static int refuse_group_signals(scmp_filter_ctx filter)
{
    int result = 0;
    for (uint32_t number = 1; result == 0 && number < NSIG; number++) {
        if (number != SIGTSTP)
            result = refuse_pair(filter, SCMP_SYS(kill), 0, number);
    }
    return result;
}

static bool load(int (*add_rules)(scmp_filter_ctx), struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1) : -ENOSYS;
    result = result ? result : add_companions(filter);
    result = result ? result : add_rules(filter);
    result = result ? result : seccomp_load(filter);
    seccomp_release(filter);
    return result == 0 || error_set(error, NO_SECCOMP, strerror(-result));
}

bool filter_load(struct error *error)
{
    if (geteuid() == 0 && seccomp_syscall_resolve_name("fchmodat2") == __NR_SCMP_ERROR)
        return error_set(error,
                         "a run as root needs a libseccomp that knows fchmodat2, as 2.5.5 does");
    return load(add_common_rules, error);
}

bool filter_load_for_shared_group(struct error *error)
{
    return load(refuse_group_signals, error);
}
