#include "lib/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"

/* Copies come first, because a wanted number may be held by another of the descriptors. */
static bool arrange_descriptors(const struct process_plan *plan, int *failure)
{
    int count = plan->descriptor_count;
    int copies[PROCESS_DESCRIPTOR_LIMIT];
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    *failure = fcntl(*failure, F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        copies[i] = fcntl(plan->descriptors[i] < 0 ? nothing : plan->descriptors[i],
                          F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++) {
        if (dup2(copies[i], i) < 0)
            return false;
    }
    return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

/* It borrows our memory, since copying it is slow, so it may only make system calls. */
static _Noreturn void become(const struct process_plan *plan, pid_t parent, int failure)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL) == 0 &&
        getppid() == parent && chdir(plan->folder ? plan->folder : "/") == 0 &&
        arrange_descriptors(plan, &failure) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(plan->program, (char *const *)plan->arguments, (char *const *)plan->environment);
    int cause = errno;
    _exit(write(failure, &cause, sizeof cause) < 0 ? 126 : 127);
}

/* The child must not run our signal handlers, which would write to our event loop. */
static pid_t fork_into(const struct process_plan *plan, int failure)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pid_t parent = getpid();
    REQUIRE(sigprocmask(SIG_SETMASK, &all, &before) == 0);
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0)
        become(plan, parent, failure); /* NOLINT(clang-analyzer-unix.Vfork) */
    REQUIRE(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
    return pid;
}

int process_start(const struct process_plan *plan, pid_t *pid, struct error *error)
{
    REQUIRE(plan->program[0] == '/' && plan->descriptor_count <= PROCESS_DESCRIPTOR_LIMIT);
    int failure[2] = {-1, -1};
    pid_t child = pipe2(failure, O_CLOEXEC) == 0 ? fork_into(plan, failure[1]) : -1;
    descriptor_close(&failure[1]);

    int cause = 0;
    int ended = -1;
    if (child > 0 && TEMP_FAILURE_RETRY(read(failure[0], &cause, sizeof cause)) == 0)
        ended = (int)syscall(SYS_pidfd_open, child, 0);
    descriptor_close(&failure[0]);
    if (ended >= 0) {
        *pid = child;
        return ended;
    }
    errno = cause ? cause : errno;
    error_format_system(error, "cannot start %s", plan->arguments[0]);
    if (child > 0) {
        kill(child, SIGKILL);
        process_reap(child);
    }
    return -1;
}

int process_reap(pid_t pid)
{
    int status = 0;
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
    return status;
}

int process_end_group(pid_t pid)
{
    /* Until the leader is reaped, the group's number cannot pass to anyone else. */
    kill(-pid, SIGKILL);
    return process_reap(pid);
}

void process_describe_end(const char *name, int status, struct error *description)
{
    if (WIFSIGNALED(status))
        error_format(description, "%s ended with signal %d (%s)", name, WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else
        error_format(description, "%s exited with status %d", name, WEXITSTATUS(status));
}

bool process_run(const struct process_plan *plan, int timeout, int *status, struct error *error)
{
    pid_t pid = 0;
    struct pollfd ended = {.fd = process_start(plan, &pid, error), .events = POLLIN};
    if (ended.fd < 0)
        return false;
    bool in_time = TEMP_FAILURE_RETRY(poll(&ended, 1, timeout)) > 0;
    close(ended.fd);
    *status = process_end_group(pid);
    return in_time || error_set(error, "%s did not answer in time", plan->arguments[0]);
}

void signals_block_all(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

void signals_stop_self(int number, bool with_group)
{
    sigset_t one;
    sigset_t before;
    sigemptyset(&one);
    sigaddset(&one, number);
    kill(with_group ? 0 : getpid(), number);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
