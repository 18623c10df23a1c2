#include "lib/base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/memory.h"

enum {
    NOBODY = 65534,
    CONDITION_LIMIT = 3,
};

bool confine_memory(struct error *error)
{
    struct rlimit none = {0, 0};
    return (prctl(PR_SET_DUMPABLE, 0) == 0 && setrlimit(RLIMIT_CORE, &none) == 0) ||
           error_system(error, "cannot protect this process's memory");
}

void confine_network(bool needs_user_ids)
{
    /* Root could not leave its uid from inside a user namespace. */
    if (unshare(CLONE_NEWNET) < 0 && !needs_user_ids && getuid() != 0 && geteuid() != 0)
        (void)unshare(CLONE_NEWUSER | CLONE_NEWNET);
}

/* EPERM means no CAP_SETPCAP. The set then stays, and no_new_privs keeps it out of reach. */
static bool drop_bounding_set(struct error *error)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++) {
        if (prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EPERM)
            return error_system(error, "cannot drop the capability bounding set");
    }
    return true;
}

/* EINVAL means that the id is not mapped in this user namespace. */
static bool leave_root(struct error *error)
{
    if (getuid() != 0 && geteuid() != 0)
        return true;
    /* A user namespace may forbid this. Any other lack of privilege also fails the next call. */
    if (setgroups(0, NULL) < 0 && errno != EPERM)
        return error_system(error, "cannot leave root's groups");
    if ((setresgid(NOBODY, NOBODY, NOBODY) < 0 && errno != EINVAL) ||
        (setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EINVAL))
        return error_system(error, "cannot leave root (start keyhole as another user, or with "
                                   "CAP_SETUID and CAP_SETGID)");
    return true;
}

/* The ambient set empties with the permitted one. */
static bool drop_capabilities(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0 ||
           error_system(error, "cannot drop capabilities");
}

static bool forbid_new_privileges(struct error *error)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0 ||
           error_system(error, "cannot set no_new_privs");
}

bool confine_privileges(struct error *error)
{
    pid_t parent = getppid();
    if (!drop_bounding_set(error) || !leave_root(error) || !drop_capabilities(error) ||
        !forbid_new_privileges(error))
        return false;
    /* A change of uid resets both of these. */
    if (!confine_memory(error))
        return false;
    if (prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL) < 0)
        return error_system(error, "cannot tie this process to its parent");
    return getppid() == parent || error_set(error, "the supervisor has gone");
}

/* Calls go by name, since each architecture has only some of them. */
/* clang-format off */
static const char *const allowed[] = {
    /* Descriptors that are already open. */
    "read", "readv", "pread64", "write", "writev", "close", "fstat",
    "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll",
    "shutdown", "getsockname", "getpeername", "getsockopt", "recvfrom", "recvmsg", "recvmmsg",
    /* Memory. */
    "brk", "munmap", "mremap", "mlock", "munlock",
    /* Threads that exist, which may still be starting. */
    "futex", "set_robust_list", "rseq", "sched_yield", "sched_getaffinity", "exit", "exit_group",
    /* Receiving signals. */
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall",
    /* Time, randomness, and facts about this process. */
    "clock_gettime", "clock_getres", "gettimeofday", "time", "nanosleep", "clock_nanosleep",
    "getrandom", "sysinfo", "getpid", "gettid", "getuid", "geteuid", "getgid", "getegid",
#ifdef KEYHOLE_SANITIZED
    "sigaltstack",
#endif
};

/* Clients, and the pipes that tunnels are spliced through. */
static const char *const proxy_only[] = {"accept4", "pipe2", "splice"};

static const char *const connector_only[] = {"connect", "setsockopt", "sendto", "sendmmsg"};

static const char *const relay_only[] = {"accept4", "connect"};

/* Libraries try these and manage without. Unless a rule below allows one, it fails with EACCES. */
static const char *const probed[] = {
    "open", "openat", "openat2", "access", "faccessat", "faccessat2", "readlink", "readlinkat",
    "stat", "lstat", "newfstatat", "statx", "statfs", "fstatfs", "getcwd", "lseek", "uname",
    "socket", "ioctl", "prctl", "madvise", "prlimit64", "getrlimit",
};
/* clang-format on */

/* A call that is allowed if all of the conditions on its arguments hold. */
struct rule {
    const char *name;
    struct scmp_arg_cmp conditions[CONDITION_LIMIT];
};

/* clang-format off */
#define IS(argument, value) {(argument), SCMP_CMP_EQ, (scmp_datum_t)(value), 0}
#define MASKED(argument, mask, value) {(argument), SCMP_CMP_MASKED_EQ, (mask), (value)}
#define SOCKET(family, type, protocol)                                                             \
    {"socket", {IS(0, family), MASKED(1, ~(unsigned)(SOCK_NONBLOCK | SOCK_CLOEXEC), type),         \
                IS(2, protocol)}}
/* clang-format on */

static const struct rule connector_rules[] = {
    SOCKET(AF_INET, SOCK_STREAM, 0),  SOCKET(AF_INET, SOCK_STREAM, IPPROTO_TCP),
    SOCKET(AF_INET, SOCK_DGRAM, 0),   SOCKET(AF_INET, SOCK_DGRAM, IPPROTO_UDP),
    SOCKET(AF_INET6, SOCK_STREAM, 0), SOCKET(AF_INET6, SOCK_STREAM, IPPROTO_TCP),
    SOCKET(AF_INET6, SOCK_DGRAM, 0),  SOCKET(AF_INET6, SOCK_DGRAM, IPPROTO_UDP),
};

/* Unlike a datagram socket, neither end can ever be connected to anything else. */
static const struct rule stream_pair_rule = {
    "socketpair", {IS(0, AF_UNIX), IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)}};

/* Instances of one policy share the counts for its limits. */
static const struct rule counting_rules[] = {
    {"pwrite64", {{0}}},
    {"fcntl", {IS(1, F_OFD_GETLK)}},
    {"fcntl", {IS(1, F_OFD_SETLK)}},
};

static const struct rule relay_rules[] = {
    SOCKET(AF_INET, SOCK_STREAM, 0),
    SOCKET(AF_INET6, SOCK_STREAM, 0),
    {"setsockopt", {IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY)}},
};

static const struct rule rules[] = {
    /* With this flag, sending connects a TCP socket to whatever address is given. */
    {"sendmsg", {MASKED(2, MSG_FASTOPEN, 0)}},
    {"sendto", {MASKED(3, MSG_FASTOPEN, 0), IS(4, 0)}},
    /* Other options, such as a routing header, send a connection's packets by way of any address.
     */
    {"setsockopt", {IS(1, SOL_SOCKET), IS(2, SO_LINGER)}},
    {"setsockopt", {IS(1, SOL_SOCKET), IS(2, SO_SNDBUF)}},
    {"setsockopt", {IS(1, IPPROTO_IP), IS(2, IP_PKTINFO)}},
    {"mmap", {MASKED(2, PROT_EXEC, 0), MASKED(3, MAP_ANONYMOUS, MAP_ANONYMOUS)}},
    {"mprotect", {MASKED(2, PROT_EXEC, 0)}},
    {"madvise", {IS(2, MADV_DONTNEED)}},
    {"madvise", {IS(2, MADV_DONTDUMP)}},
    {"fcntl", {IS(1, F_GETFD)}},
    {"fcntl", {IS(1, F_SETFD)}},
    {"fcntl", {IS(1, F_GETFL)}},
    /* On a terminal, O_ASYNC sends signals to the foreground process group. */
    {"fcntl", {IS(1, F_SETFL), MASKED(2, O_ASYNC, 0)}},
    {"ioctl", {IS(1, FIONREAD)}},
    {"prctl", {IS(0, PR_SET_NAME)}},
    /* Reading this process's own limits. */
    {"prlimit64", {IS(0, 0), IS(2, 0)}},
#ifdef KEYHOLE_SANITIZED
    /* The runtimes test whether an address is readable by writing it to a pipe. */
    {"pipe", {{0}}},
    {"pipe2", {{0}}},
#endif
};

static bool is_probed(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(probed); i++) {
        if (strcmp(probed[i], name) == 0)
            return true;
    }
    return false;
}

static bool allow(scmp_filter_ctx filter, const struct rule *rule, struct error *error)
{
    int number = seccomp_syscall_resolve_name(rule->name);
    if (number < 0) /* not on this architecture, or newer than libseccomp: it stays forbidden */
        return true;
    unsigned count = 0;
    while (count < CONDITION_LIMIT && rule->conditions[count].op)
        count++;
    errno = -seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, count, rule->conditions);
    return errno == 0 || error_system(error, "cannot allow the system call %s", rule->name);
}

static bool allow_names(scmp_filter_ctx filter, const char *const *names, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!allow(filter, &(struct rule){.name = names[i]}, error))
            return false;
    }
    return true;
}

static bool allow_rules(scmp_filter_ctx filter, const struct rule *each, size_t count,
                        bool skip_probed, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!(skip_probed && is_probed(each[i].name)) && !allow(filter, &each[i], error))
            return false;
    }
    return true;
}

static bool allow_needs(scmp_filter_ctx filter, enum confinement confinement, bool skip_probed,
                        struct error *error)
{
    bool ok = allow_names(filter, allowed, COUNT_OF(allowed), error) &&
              allow_rules(filter, rules, COUNT_OF(rules), skip_probed, error);
    if (ok && (confinement == CONFINE_BROKER || confinement == CONFINE_PROXY))
        ok = allow_rules(filter, counting_rules, COUNT_OF(counting_rules), skip_probed, error);
    if (ok && confinement == CONFINE_PROXY)
        ok = allow_names(filter, proxy_only, COUNT_OF(proxy_only), error);
    if (ok && confinement == CONFINE_VIA)
        ok = allow(filter, &stream_pair_rule, error);
    if (ok && (confinement == CONFINE_CONNECTOR || confinement == CONFINE_VIA))
        ok = allow_names(filter, connector_only, COUNT_OF(connector_only), error) &&
             allow_rules(filter, connector_rules, COUNT_OF(connector_rules), skip_probed, error);
    if (ok && confinement == CONFINE_RELAY)
        ok = allow_names(filter, relay_only, COUNT_OF(relay_only), error) &&
             allow_rules(filter, relay_rules, COUNT_OF(relay_rules), skip_probed, error);
    /* For abort(). */
    return ok && allow(filter, &(struct rule){"tgkill", {IS(0, getpid())}}, error);
}

static bool load(scmp_filter_ctx filter, struct error *error)
{
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    result = result ? result : seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    result = result ? result : seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
    result = result ? result : seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    result = result ? result : seccomp_load(filter);
    return result == 0 || error_set(error, NO_SECCOMP, strerror(-result));
}

#ifdef KEYHOLE_SANITIZED
static bool is_confined;

/* LeakSanitizer asks this at exit. Its check needs clone and ptrace, which no build allows. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return is_confined;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif

/*
 * A filter has one default action and we want two, so there are two allowlists, of which the kernel
 * takes the harsher verdict. The first fails whatever a child process does not need. The second
 * kills for whatever is neither needed nor probed, including the seccomp call that loaded it.
 */
bool confine_system_calls(enum confinement confinement, struct error *error)
{
    scmp_filter_ctx failing = seccomp_init(SCMP_ACT_ERRNO(EACCES));
    scmp_filter_ctx killing = seccomp_init(SCMP_ACT_KILL_PROCESS);
    bool ok = (failing && killing) || error_set(error, NO_SECCOMP, strerror(ENOSYS));
    ok = ok && allow_needs(failing, confinement, false, error) &&
         allow(failing, &(struct rule){.name = "seccomp"}, error) &&
         allow_needs(killing, confinement, true, error) &&
         allow_names(killing, probed, COUNT_OF(probed), error) && forbid_new_privileges(error) &&
         load(failing, error) && load(killing, error);
    seccomp_release(killing);
    seccomp_release(failing);
#ifdef KEYHOLE_SANITIZED
    is_confined = ok;
#endif
    return ok;
}
