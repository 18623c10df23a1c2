/* Each call has arguments that the kernel would reject, so none does anything if it gets through.
 */
#include <errno.h>
#include <linux/ioprio.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "sandbox/runner/filter.h"
#include "tests/unit/support/unit.h"

#define BAD_TYPE 0x7fff

struct call {
    long number;
    unsigned long first;
    unsigned long second;
    int expected;
};

static int call_natively(const struct call *call)
{
    return syscall(call->number, call->first, call->second, 0L, 0L, 0L) < 0 ? errno : 0;
}

static int status_under_filter(int (*make)(const struct call *), const struct call *call)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct error error;
        _exit(filter_load(&error) ? make(call) : UINT8_MAX);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void check(int (*make)(const struct call *), const struct call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int status = status_under_filter(make, &calls[i]);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != calls[i].expected)
            fail_msg("case %zu: status %#x, expected errno %d", i, status, calls[i].expected);
    }
}

static void terminal_input_is_refused_whatever_the_upper_bits(void **state UNUSED)
{
    static const struct call calls[] = {
        {SYS_ioctl, -1UL, TIOCSTI, EPERM},
        {SYS_ioctl, -1UL, TIOCSTI | ~0xffffffffUL, EPERM},
        {SYS_ioctl, -1UL, TIOCLINUX, EPERM},
        {SYS_ioctl, -1UL, TIOCGWINSZ, EBADF},
    };
    check(call_natively, calls, COUNT_OF(calls));
}

static void only_contained_socket_families_pass(void **state UNUSED)
{
    static const struct call calls[] = {
        {SYS_socket, AF_VSOCK, BAD_TYPE, EAFNOSUPPORT},
        {SYS_socket, AF_VSOCK | ~0xffffffffUL, BAD_TYPE, EAFNOSUPPORT},
        {SYS_socket, AF_KEY, BAD_TYPE, EAFNOSUPPORT},
        {SYS_socket, AF_UNIX, BAD_TYPE, EINVAL},
        {SYS_socket, AF_INET, BAD_TYPE, EINVAL},
        {SYS_socket, AF_INET6, BAD_TYPE, EINVAL},
        {SYS_socket, AF_NETLINK, BAD_TYPE, EINVAL},
    };
    check(call_natively, calls, COUNT_OF(calls));
}

static void keyrings_and_io_uring_are_absent(void **state UNUSED)
{
    static const struct call calls[] = {
        {SYS_keyctl, -1UL, 0, ENOSYS},
        {SYS_add_key, 0, 0, ENOSYS},
        {SYS_request_key, 0, 0, ENOSYS},
        {SYS_io_uring_setup, 0, 0, ENOSYS},
    };
    check(call_natively, calls, COUNT_OF(calls));
}

/* These would act if they got through, so they are made in a group of one. */
static int call_in_own_group(const struct call *call)
{
    struct error error;
    return setpgid(0, 0) == 0 && filter_load_for_shared_group(&error) ? call_natively(call)
                                                                      : UINT8_MAX;
}

static void own_group_is_out_of_reach_whatever_the_upper_bits(void **state UNUSED)
{
    static const struct call calls[] = {
        {SYS_kill, 0, SIGWINCH, EPERM},
        {SYS_kill, ~0xffffffffUL, SIGWINCH | ~0xffffffffUL, EPERM},
        {SYS_kill, 0, NSIG - 1, EPERM},
        {SYS_kill, 0, 0, 0},
        {SYS_setpriority, PRIO_PGRP, ~0xffffffffUL, EPERM},
        {SYS_ioprio_set, IOPRIO_WHO_PGRP, 0, EPERM},
    };
    check(call_in_own_group, calls, COUNT_OF(calls));
}

#ifdef __x86_64__
static int call_as_i386(const struct call *call)
{
    long result = call->number;
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(call->first), "c"(call->second), "d"(0L)
                     : "r8", "r9", "r10", "r11", "memory");
    return (int)-result;
}

static void terminal_input_is_refused_through_the_32_bit_abis(void **state UNUSED)
{
    enum {
        I386_IOCTL = 54,
        X32_IOCTL = 0x40000000 + 514
    };
    check(call_natively, &(struct call){X32_IOCTL, -1UL, TIOCSTI, EPERM}, 1);

    /* A kernel that was built without this ABI answers any such call with a signal. */
    int control =
        status_under_filter(call_as_i386, &(struct call){I386_IOCTL, -1UL, TIOCGWINSZ, 0});
    int refused = status_under_filter(call_as_i386, &(struct call){I386_IOCTL, -1UL, TIOCSTI, 0});
    assert_false(WIFSIGNALED(control) && WTERMSIG(control) == SIGSYS);
    assert_int_equal(refused, control == W_EXITCODE(EBADF, 0) ? W_EXITCODE(EPERM, 0) : control);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(terminal_input_is_refused_whatever_the_upper_bits),
        cmocka_unit_test(only_contained_socket_families_pass),
        cmocka_unit_test(keyrings_and_io_uring_are_absent),
        cmocka_unit_test(own_group_is_out_of_reach_whatever_the_upper_bits),
#ifdef __x86_64__
        cmocka_unit_test(terminal_input_is_refused_through_the_32_bit_abis),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
