#include "sandbox/runner/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/command.h"

/* Bit N is for signal N. Each monitor is a process of its own. */
static uint32_t ignored_signals;

/* A command sees the end of a pipe only if the monitor has no copy of it. */
static bool drop_streams(struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "cannot make a pipe");
    bool ok =
        command_set_streams(ends[0]) || error_system(error, "cannot close the standard streams");
    close(ends[0]);
    close(ends[1]);
    return ok;
}

static bool open_terminal(int *terminal, struct error *error)
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    SCOPED_DESCRIPTOR master = open("/dev/pts/ptmx", flags);
    if (master >= 0 && unlockpt(master) == 0)
        *terminal = ioctl(master, TIOCGPTPEER, flags);
    /* gVisor lacks that call. */
    char name[32];
    if (*terminal < 0 && errno == ENOTTY && ptsname_r(master, name, sizeof name) == 0)
        *terminal = open(name, flags);
    return (*terminal >= 0 && ioctl(*terminal, TIOCSCTTY, 0) == 0 &&
            command_set_streams(*terminal) &&
            channel_send(COMMAND_CHANNEL, NOTE_TERMINAL, 0, master)) ||
           error_system(error, "cannot open a terminal in the sandbox");
}

static bool take_launch(int file, struct launch *launch, struct error *error)
{
    SCOPED(launch_free) struct launch asked = {0};
    if (!launch_read(file, &asked, error))
        return false;
    words_free(&launch->command);
    words_add_all(&launch->command, (const char *const *)asked.command.items);
    for (size_t i = 0; i < asked.environment.count; i++) {
        struct slice name;
        struct slice value;
        slice_cut(slice_of(asked.environment.items[i]), '=', &name, &value);
        words_set(&launch->environment, name, value);
        if (slice_is(name, "PWD") && chdir(value.data) < 0)
            return error_system(error, "cannot enter %s in the sandbox", value.data);
    }
    return true;
}

static bool await_start(struct launch *launch, int *terminal, struct error *error)
{
    for (;;) {
        struct note note;
        if (!channel_receive(COMMAND_CHANNEL, &note, error))
            return false;
        SCOPED_DESCRIPTOR received = note.descriptor;
        if (note.kind == NOTE_START) {
            ignored_signals = (uint32_t)note.value;
            return take_launch(received, launch, error);
        }
        if (note.kind == NOTE_STREAM) {
            if (dup2(received, note.value) < 0)
                return error_system(error, "cannot take a standard stream");
        } else if (note.kind != NOTE_OPEN_TERMINAL || *terminal >= 0) {
            return error_set(error, "an unexpected message on the sandbox's channel");
        } else if (!open_terminal(terminal, error)) {
            return false;
        }
    }
}

static _Noreturn void become_job(const struct launch *launch, int terminal)
{
    if (setpgid(0, 0) < 0 || (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0)) {
        struct error error;
        error_format_system(&error, "cannot give the command a process group");
        channel_send_failure(COMMAND_CHANNEL, &error);
        _exit(STATUS_SHIM_FAILED);
    }
    /* What the run's caller ignored, as a script does for `keyhole run &`, is not for this job. */
    for (int number = 1; number < NSIG; number++)
        (void)signal(number,
                     number <= SIGTERM && ignored_signals >> number & 1 ? SIG_IGN : SIG_DFL);
    command_become(launch);
}

/* Those that ask a job to end, stop or go on are for all of it. */
static void pass_signal(pid_t command, int number)
{
    bool is_for_command = number == SIGUSR1 || number == SIGUSR2 || number == SIGALRM;
    if (is_for_command || killpg(command, number) < 0)
        kill(command, number);
}

/* True once the command has ended. */
static bool report_change(pid_t command, int children)
{
    struct signalfd_siginfo received;
    int status = 0;
    if (read(children, &received, sizeof received) < 0 ||
        waitpid(command, &status, WNOHANG | WUNTRACED) != command)
        return false;
    if (WIFSTOPPED(status))
        channel_send(COMMAND_CHANNEL, NOTE_STOPPED, WSTOPSIG(status), -1);
    else
        channel_send(COMMAND_CHANNEL, NOTE_EXITED, command_status(status), -1);
    return !WIFSTOPPED(status);
}

static bool wait_for_job(pid_t command, int terminal, int children, struct error *error)
{
    struct pollfd sources[] = {{.fd = COMMAND_CHANNEL, .events = POLLIN},
                               {.fd = children, .events = POLLIN}};
    for (;;) {
        struct note note;
        if (poll(sources, COUNT_OF(sources), -1) < 0)
            return error_system(error, "cannot wait for the command");
        if (sources[1].revents && report_change(command, children))
            return true;
        if (!sources[0].revents)
            continue;
        if (!channel_receive(COMMAND_CHANNEL, &note, error))
            return false;
        descriptor_close(&note.descriptor);
        pid_t foreground = 0;
        if (note.kind == NOTE_SIGNAL)
            pass_signal(command, note.value);
        else if (note.kind != NOTE_TERMINAL_SIGNAL)
            return error_set(error, "an unexpected message on the sandbox's channel");
        else if ((foreground = tcgetpgrp(terminal)) > 1)
            killpg(foreground, note.value);
    }
}

static bool run_job(const struct launch *launch, int terminal, struct error *error)
{
    int children = command_watch_children();
    pid_t command = children < 0 ? -1 : fork();
    if (command < 0)
        return error_system(error, "cannot start the command");
    if (command == 0)
        become_job(launch, terminal);
    setpgid(command, command);
    if (drop_streams(error) && wait_for_job(command, terminal, children, error))
        return true;
    pass_signal(command, SIGHUP);
    pass_signal(command, SIGCONT);
    return false;
}

/* It first lets go of all that is the run's: the shim's channel, the streams and the terminal. */
static _Noreturn void become_monitor(int channel, struct launch *launch)
{
    struct error error;
    int terminal = -1;
    if (!command_keep_channel(channel, &error))
        _exit(STATUS_SHIM_FAILED);
    bool ok = (setsid() >= 0 || error_system(&error, "cannot start a session")) &&
              drop_streams(&error) && await_start(launch, &terminal, &error) &&
              run_job(launch, terminal, &error);
    if (!ok)
        channel_send_failure(COMMAND_CHANNEL, &error);
    _exit(ok ? 0 : STATUS_SHIM_FAILED);
}

void exec_start(int channel, struct launch *first)
{
    pid_t monitor = fork();
    if (monitor == 0)
        become_monitor(channel, first);
    if (monitor < 0) {
        struct error error;
        error_format_system(&error, "cannot start a process in the sandbox");
        channel_send_failure(channel, &error);
    }
}
