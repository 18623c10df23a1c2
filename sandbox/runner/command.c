#include "sandbox/runner/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/guest/host.h"
#include "sandbox/guest/stand_in.h"
#include "sandbox/resources/limits.h"
#include "sandbox/runner/channel.h"

enum {
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
};

bool command_keep_channel(int channel, struct error *error)
{
    if (dup2(channel, COMMAND_CHANNEL) < 0 || fcntl(COMMAND_CHANNEL, F_SETFD, FD_CLOEXEC) < 0)
        return error_system(error, "cannot keep the channel");
    int next = COMMAND_CHANNEL + 1;
    for (; next <= limits_descriptor() || next <= host_descriptor(); next++) {
        if (next != limits_descriptor() && next != host_descriptor())
            close(next);
    }
    closefrom(next);
    return true;
}

bool command_set_streams(int descriptor)
{
    return dup2(descriptor, STDIN_FILENO) >= 0 && dup2(descriptor, STDOUT_FILENO) >= 0 &&
           dup2(descriptor, STDERR_FILENO) >= 0;
}

int command_watch_children(void)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    return signalfd(-1, &child_signal, SFD_CLOEXEC);
}

void command_become(const struct launch *launch)
{
    if (launch->isolation != ISOLATION_NAMESPACE)
        stand_in_become(launch);
    struct error error;
    if (!limits_enter(&error)) {
        channel_send_failure(COMMAND_CHANNEL, &error);
        _exit(STATUS_SHIM_FAILED);
    }

    /* SIGPIPE is the only signal that keyhole ignores. What the caller ignored stays ignored. */
    (void)signal(SIGPIPE, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    environ = launch->environment.items;
    execvp(launch->command.items[0], launch->command.items);
    int cause = errno;
    channel_send(COMMAND_CHANNEL, NOTE_EXEC_FAILED, cause, -1);
    _exit(cause == ENOENT || cause == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

int command_status(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
}
