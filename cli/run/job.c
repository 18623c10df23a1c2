#include "cli/run/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/file.h"

static const int passed_signals[] = {
    SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
    SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,
};

struct job {
    struct sandbox *sandbox;
    struct watch signals;
    struct watch events;
    struct job_result *result;
    struct error *error;
    enum {
        JOB_RUNNING,
        JOB_EXITED,
        JOB_FAILED
    } state;
};

static void on_signal(struct watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, signals);
    struct signalfd_siginfo received;
    if (read(watch_descriptor(watch), &received, sizeof received) == sizeof received)
        sandbox_pass_signal(job->sandbox, (int)received.ssi_signo);
}

/* We stop when the command has, and not on Ctrl-Z itself, which the command may catch. */
static void stop_like_command(int number)
{
    sigset_t pending;
    bool is_stop = number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
    if (!is_stop || sigpending(&pending) < 0 || sigismember(&pending, SIGCONT))
        return;

    sigset_t one;
    sigset_t before;
    sigemptyset(&one);
    sigaddset(&one, number);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void on_event(struct watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, events);
    struct sandbox_event event;
    if (!sandbox_next_event(job->sandbox, &event, job->error)) {
        job->state = JOB_FAILED;
        return;
    }
    switch (event.kind) {
    case SANDBOX_EXEC_FAILED:
        job->result->exec_errno = event.value;
        break;
    case SANDBOX_STOPPED:
        stop_like_command(event.value);
        break;
    case SANDBOX_EXITED:
        job->result->status = event.value;
        job->state = JOB_EXITED;
        break;
    }
}

static int catch_signals(struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        sigaddset(&signals, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int descriptor = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (descriptor < 0)
        error_format_system(error, "cannot catch signals");
    return descriptor;
}

/* The controlling terminal if we are in its foreground, or -1. */
static int open_own_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0 && tcgetpgrp(terminal) != getpgrp())
        descriptor_close(&terminal);
    return terminal;
}

/* A shell inside takes the terminal and cannot hand it back: our group has no number there. */
static void reclaim_terminal(int terminal)
{
    pid_t owner = terminal < 0 ? -1 : tcgetpgrp(terminal);
    if (owner > 1 && kill(-owner, 0) < 0 && errno == ESRCH)
        tcsetpgrp(terminal, getpgrp());
}

static bool attend(struct job *job, struct loop *loop, int signals)
{
    watch_init(&job->signals, loop, signals, WATCH_READ, on_signal);
    watch_init(&job->events, loop, sandbox_descriptor(job->sandbox), WATCH_READ, on_event);
    watch_start(&job->signals);
    watch_start(&job->events);
    while (job->state == JOB_RUNNING)
        loop_turn(loop);
    watch_stop(&job->events);
    watch_stop(&job->signals);
    return job->state == JOB_EXITED;
}

bool job_run(struct loop *loop, struct sandbox *sandbox, const struct launch *launch,
             struct job_result *result, struct error *error)
{
    if (!sandbox_await_ready(sandbox, error))
        return false;

    struct job job = {.sandbox = sandbox, .result = result, .error = error};
    int terminal = open_own_terminal();
    int signals = catch_signals(error);
    bool ok = signals >= 0 && sandbox_start(sandbox, launch, error) && attend(&job, loop, signals);
    sandbox_end(sandbox);
    reclaim_terminal(terminal);
    descriptor_close(&signals);
    descriptor_close(&terminal);
    return ok;
}
