#include "lib/base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "tests/unit/support/namespace.h"
#include "tests/unit/support/unit.h"

/* The arguments are such that a call would do no harm if it were let through. */
struct call {
    const char *name;
    long number;
    long arguments[5];
};

/* clang-format off */
#define CALL(name, ...) {#name "(" #__VA_ARGS__ ")", SYS_##name, {__VA_ARGS__}}
/* clang-format on */

static void confine(enum confinement confinement)
{
    struct error error;
    namespace_enter();
    if (!confine_memory(&error) || !confine_privileges(&error) ||
        !confine_system_calls(confinement, &error))
        fatal("%s", error.message);
}

/* Exits with errno. */
static void attempt(const struct call *call)
{
    const long *given = call->arguments;
    errno = 0;
    syscall(call->number, given[0], given[1], given[2], given[3], given[4], 0L);
    _exit(errno);
}

static void attempt_as_broker(const void *call)
{
    confine(CONFINE_BROKER);
    attempt(call);
}

static void attempt_as_key_holder(const void *call)
{
    confine(CONFINE_KEY_HOLDER);
    attempt(call);
}

static void attempt_as_proxy(const void *call)
{
    confine(CONFINE_PROXY);
    attempt(call);
}

static void attempt_as_connector(const void *call)
{
    confine(CONFINE_CONNECTOR);
    attempt(call);
}

static bool died_of(int status, int signal)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == signal;
}

static void forbidden_calls_kill(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(execve, 0),
        CALL(execveat, -1),
        CALL(clone, CLONE_THREAD),
        CALL(clone3, 0),
        CALL(unshare, 0),
        CALL(ptrace, -1),
        CALL(process_vm_readv, 0),
        CALL(process_vm_writev, 0),
        CALL(pidfd_getfd, -1),
        CALL(bind, -1),
        CALL(listen, -1),
        CALL(socketpair, -1),
        CALL(dup, -1),
        CALL(dup3, -1),
        CALL(fcntl, -1, F_DUPFD),
        CALL(fcntl, -1, F_SETOWN),
        CALL(fcntl, -1, F_OFD_SETLKW),
        CALL(fcntl, -1, F_SETFL, O_ASYNC),
        CALL(ftruncate, -1),
        CALL(fallocate, -1),
        CALL(unlinkat, -1),
        CALL(memfd_create, 0),
        CALL(io_uring_setup, 0),
        CALL(seccomp, -1),
        CALL(kill, getpid(), 0),
        CALL(tgkill, getpid(), getpid(), 0),
        CALL(mmap, 0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1),
        CALL(mmap, 0, 4096, PROT_READ, MAP_SHARED, -1),
        CALL(mprotect, 0, 0, PROT_EXEC),
        CALL(sendmsg, -1, 0, MSG_FASTOPEN),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (!died_of(status_of_child(attempt_as_proxy, &calls[i]), SIGSYS) ||
            !died_of(status_of_child(attempt_as_broker, &calls[i]), SIGSYS))
            fail_msg("%s did not kill", calls[i].name);
    }
}

static void expect_errno(const struct call *calls, size_t count, int expected)
{
    for (size_t i = 0; i < count; i++) {
        int status = status_of_child(attempt_as_broker, &calls[i]);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != expected)
            fail_msg("%s: wait status %#x", calls[i].name, (unsigned)status);
    }
}

static void probing_calls_fail(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(openat, AT_FDCWD, (long)"/", O_RDONLY),
        CALL(openat2, -1),
        CALL(newfstatat, -1),
        CALL(statx, -1),
        CALL(readlinkat, -1),
        CALL(faccessat, -1),
        CALL(socket, AF_INET, SOCK_STREAM),
        CALL(socket, AF_INET6, SOCK_DGRAM),
        CALL(socket, AF_UNIX, SOCK_STREAM),
        CALL(socket, AF_NETLINK, SOCK_DGRAM),
        CALL(socket, AF_PACKET, SOCK_DGRAM),
        CALL(socket, AF_INET, SOCK_RAW, IPPROTO_TCP),
        CALL(socket, AF_INET6, SOCK_STREAM, IPPROTO_SCTP),
        CALL(ioctl, -1, TIOCSTI),
        CALL(prctl, PR_SET_DUMPABLE, 1),
        CALL(prctl, PR_SET_PDEATHSIG, 0),
        CALL(prlimit64, 0, RLIMIT_CORE, 1),
    };
    expect_errno(calls, COUNT_OF(calls), EACCES);
}

static void needed_calls_work(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1),
        CALL(getrandom, 0),
    };
    expect_errno(calls, COUNT_OF(calls), 0);
}

static void only_the_connector_aims_a_socket(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(connect, -1),
        CALL(sendmmsg, -1),
        CALL(sendto, -1, 0, 0, MSG_FASTOPEN),
        CALL(sendto, -1, 0, 0, 0, (long)"an address"),
        CALL(setsockopt, -1, IPPROTO_IP, IP_OPTIONS),
        CALL(setsockopt, -1, IPPROTO_IPV6, IPV6_RTHDR),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_int_equal(status_of_child(attempt_as_connector, &calls[i]), W_EXITCODE(EBADF, 0));
        assert_true(died_of(status_of_child(attempt_as_proxy, &calls[i]), SIGSYS));
        assert_true(died_of(status_of_child(attempt_as_broker, &calls[i]), SIGSYS));
    }
}

static void the_connector_makes_only_tcp_and_udp_sockets(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC),
        CALL(socket, AF_INET6, SOCK_DGRAM, IPPROTO_UDP),
        CALL(socket, AF_UNIX, SOCK_STREAM),
        CALL(socket, AF_NETLINK, SOCK_DGRAM),
        CALL(socket, AF_PACKET, SOCK_DGRAM),
        CALL(socket, AF_INET, SOCK_RAW, IPPROTO_TCP),
        CALL(socket, AF_INET6, SOCK_STREAM, IPPROTO_SCTP),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_int_equal(status_of_child(attempt_as_connector, &calls[i]),
                         W_EXITCODE(i < 2 ? 0 : EACCES, 0));
}

static void only_the_proxy_accepts(void **state UNUSED)
{
    const struct call call = CALL(accept4, -1);
    assert_int_equal(status_of_child(attempt_as_proxy, &call), W_EXITCODE(EBADF, 0));
    assert_true(died_of(status_of_child(attempt_as_broker, &call), SIGSYS));
}

static void only_those_that_count_lock_a_file_or_write_within_it(void **state UNUSED)
{
    const struct call calls[] = {
        CALL(pwrite64, -1),
        CALL(fcntl, -1, F_OFD_GETLK),
        CALL(fcntl, -1, F_OFD_SETLK),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_int_equal(status_of_child(attempt_as_proxy, &calls[i]), W_EXITCODE(EBADF, 0));
        assert_int_equal(status_of_child(attempt_as_broker, &calls[i]), W_EXITCODE(EBADF, 0));
        assert_true(died_of(status_of_child(attempt_as_key_holder, &calls[i]), SIGSYS));
        assert_true(died_of(status_of_child(attempt_as_connector, &calls[i]), SIGSYS));
    }
}

static void abort_confined(const void *argument UNUSED)
{
    confine(CONFINE_KEY_HOLDER);
    abort();
}

static void abort_still_works(void **state UNUSED)
{
    assert_true(died_of(status_of_child(abort_confined, NULL), SIGABRT));
}

static pthread_barrier_t barrier;

static void *work(void *argument UNUSED)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (size_t size = 16; size <= 16 << 20; size *= 4)
        free(resize_array(allocate(size), 2, size));
    REQUIRE(open("/", O_RDONLY | O_CLOEXEC) < 0 && errno == EACCES);
    return NULL;
}

static void run_threads(const void *argument UNUSED)
{
    struct error error;
    pthread_t threads[12];
    pthread_barrier_init(&barrier, NULL, COUNT_OF(threads) + 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, NULL), 0);
    pthread_barrier_wait(&barrier);
    assert_true(confine_system_calls(CONFINE_KEY_HOLDER, &error));
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    exit(0);
}

static void earlier_threads_are_confined_and_can_end(void **state UNUSED)
{
    assert_int_equal(status_of_child(run_threads, NULL), 0);
}

static void drop_privileges(void)
{
    struct error error;
    assert_true(confine_privileges(&error));
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    assert_int_equal(sets[0].permitted | sets[1].permitted, 0);
    assert_int_equal(prctl(PR_GET_DUMPABLE), 0);
    assert_int_equal(prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL), 1);
    int signal = 0;
    assert_int_equal(prctl(PR_GET_PDEATHSIG, &signal), 0);
    assert_int_equal(signal, SIGKILL);
}

static void become_nobody(const void *argument UNUSED)
{
    _exit(setuid(65534) == 0 ? 0 : 1);
}

static void drop_as_caller(const void *argument UNUSED)
{
    bool can_leave = getuid() == 0 && status_of_child(become_nobody, NULL) == 0;
    uid_t expected = can_leave ? 65534 : getuid();
    drop_privileges();
    assert_int_equal(getuid(), expected);
    assert_int_equal(geteuid(), expected);
    if (can_leave)
        assert_int_equal(getgid(), 65534);
}

static void drop_as_only_user(const void *argument UNUSED)
{
    namespace_enter();
    drop_privileges();
    for (unsigned long capability = 0; capability <= CAP_AUDIT_READ; capability++)
        assert_int_equal(prctl(PR_CAPBSET_READ, capability), 0);
}

static void privileges_are_dropped(void **state UNUSED)
{
    assert_int_equal(status_of_child(drop_as_caller, NULL), 0);
    assert_int_equal(status_of_child(drop_as_only_user, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forbidden_calls_kill),
        cmocka_unit_test(probing_calls_fail),
        cmocka_unit_test(needed_calls_work),
        cmocka_unit_test(only_the_connector_aims_a_socket),
        cmocka_unit_test(the_connector_makes_only_tcp_and_udp_sockets),
        cmocka_unit_test(only_the_proxy_accepts),
        cmocka_unit_test(only_those_that_count_lock_a_file_or_write_within_it),
        cmocka_unit_test(abort_still_works),
        cmocka_unit_test(earlier_threads_are_confined_and_can_end),
        cmocka_unit_test(privileges_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
