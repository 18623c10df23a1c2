#include "cli/run/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"

enum {
    STATUS_KILLED = 128 + SIGKILL,
};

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
    int terminal;       /* the controlling one, or -1 */
    bool asked_to_stop; /* by a signal to this process, since it last continued */
    unsigned continues_in_flight;
    enum {
        JOB_RUNNING,
        JOB_EXITED,
        JOB_FAILED
    } state;
};

static bool is_stop(int number)
{
    return number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_in_foreground(const struct job *job)
{
    return job->terminal >= 0 && tcgetpgrp(job->terminal) == getpgrp();
}

static void on_signal(struct watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, signals);
    struct signalfd_siginfo received;
    if (read(watch_descriptor(watch), &received, sizeof received) != sizeof received)
        return;
    int number = (int)received.ssi_signo;
    if (is_stop(number) || number == SIGCONT)
        job->asked_to_stop = number != SIGCONT;
    if (number == SIGCONT)
        job->continues_in_flight++;
    sandbox_pass_signal(job->sandbox, number);
}

/*
 * We stop when the command has, and not on Ctrl-Z itself, which the command may catch. While we are
 * stopped nobody writes the audit log, so the command alone can bring that about only on a
 * terminal, where the user's shell reports it.
 */
static void stop_like_command(const struct job *job, int number)
{
    sigset_t pending;
    if (!is_stop(number) || sigpending(&pending) < 0 || sigismember(&pending, SIGCONT))
        return;
    bool was_asked = job->asked_to_stop || sigismember(&pending, number);
    if (!was_asked && job->terminal < 0)
        return;
    /* An editor's kill(0, SIGTSTP) ends at the sandbox, and the shell waits for the whole job. */
    bool is_for_job = !was_asked && number == SIGTSTP && is_in_foreground(job);

    signals_stop_self(number, is_for_job);
}

static void on_event(struct watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, events);
    struct note event;
    if (!sandbox_next_event(job->sandbox, &event, job->error)) {
        job->state = JOB_FAILED;
        return;
    }
    switch (event.kind) {
    case NOTE_EXEC_FAILED:
        job->result->exec_errno = event.value;
        break;
    case NOTE_STOPPED:
        if (job->continues_in_flight == 0)
            stop_like_command(job, event.value);
        break;
    case NOTE_CONTINUED:
        job->continues_in_flight--;
        break;
    case NOTE_TAKE_TERMINAL:
        tcsetpgrp(job->terminal, getpgrp());
        break;
    case NOTE_EXITED:
        job->result->status = event.value;
        job->state = JOB_EXITED;
        break;
    default:
        error_format(job->error, "an unexpected message from the sandbox");
        job->state = JOB_FAILED;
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

/* A shell inside that was killed has not handed the terminal back. */
static void reclaim_terminal(int terminal)
{
    pid_t owner = tcgetpgrp(terminal);
    if (owner > 1 && kill(-owner, 0) < 0 && errno == ESRCH)
        tcsetpgrp(terminal, getpgrp());
}

static bool wait_for_command(struct job *job, struct loop *loop, int signals)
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
    job.terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool had_terminal = is_in_foreground(&job);
    struct termios settings;
    bool has_settings = had_terminal && launch->isolation != ISOLATION_NAMESPACE &&
                        tcgetattr(job.terminal, &settings) == 0;
    SCOPED_DESCRIPTOR signals = catch_signals(error);
    bool ok = signals >= 0 && sandbox_start(sandbox, launch, error) &&
              wait_for_command(&job, loop, signals);
    sandbox_empty(sandbox);
    if (had_terminal)
        reclaim_terminal(job.terminal);
    /* A stand-in that was killed has left the terminal raw. */
    if (has_settings && (!ok || result->status == STATUS_KILLED) && is_in_foreground(&job))
        tcsetattr(job.terminal, TCSAFLUSH, &settings);
    descriptor_close(&job.terminal);
    return ok;
}
