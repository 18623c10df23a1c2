#include "sandbox/runner/shim.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/process.h"
#include "sandbox/guest/host.h"
#include "sandbox/resources/limits.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/command.h"
#include "sandbox/runner/exec.h"
#include "sandbox/runner/filter.h"
#include "sandbox/runner/group.h"
#include "sandbox/runner/launch.h"
#include "sandbox/runner/namespaces.h"
#include "sandbox/runner/renames.h"

static bool isolate(int channel, bool nests, struct error *error)
{
    signals_block_all();

    if (!command_keep_channel(channel, error) || (nests && !namespaces_nest_root(error)))
        return false;
    /* The command has our uid, and could otherwise take the channel through /proc or ptrace. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_system(error, "cannot hide from the command");
    return filter_load(error);
}

/* Until now standard error has been the file that collects bubblewrap's complaints. */
static bool take_standard_error(struct error *error)
{
    struct note note;
    bool ok = channel_expect(COMMAND_CHANNEL, NOTE_STANDARD_ERROR, &note, error) &&
              (dup2(note.descriptor, STDERR_FILENO) >= 0 ||
               error_system(error, "cannot take standard error"));
    descriptor_close(&note.descriptor);
    return ok;
}

static bool await_start(struct launch *launch, struct error *error)
{
    struct note note;
    bool ok = channel_expect(COMMAND_CHANNEL, NOTE_START, &note, error) &&
              launch_read(note.descriptor, launch, error);
    descriptor_close(&note.descriptor);
    return ok;
}

static _Noreturn void become_command(const struct launch *launch, const struct group *group)
{
    struct error error;
    if (!group_join(group, &error)) {
        channel_send_failure(COMMAND_CHANNEL, &error);
        _exit(STATUS_SHIM_FAILED);
    }
    command_become(launch);
}

static bool take_pending(int number, siginfo_t *sender)
{
    sigset_t one;
    sigemptyset(&one);
    return sigaddset(&one, number) == 0 &&
           sigtimedwait(&one, sender, &(struct timespec){0}) == number;
}

/*
 * A sender outside has no pid in here. One inside can reach the group only past the filter, so
 * otherwise its signal was for us alone, as that of `kill 1` in a second shell is.
 */
static bool take_group_signal(const struct group *group, int number)
{
    siginfo_t sender;
    return take_pending(number, &sender) && (sender.si_pid == 0 || group->guard == GROUP_FILTERED);
}

static bool is_overtaken_stop(int number)
{
    sigset_t pending;
    return (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) &&
           sigpending(&pending) == 0 && sigismember(&pending, SIGCONT);
}

/*
 * `keyhole run` reports every signal that it gets. We share its process group, so if the same one
 * is pending here, it went to the whole group. A command in that group has it already.
 */
static void pass_signal(pid_t command, const struct group *group, int number)
{
    bool went_to_group = take_group_signal(group, number) || is_overtaken_stop(number);
    if (went_to_group && group->guard == GROUP_SEPARATE)
        killpg(group->id, number);
    if (!went_to_group || getpgid(command) != group->id)
        kill(command, number);
}

/* Collects orphans too, and keeps in `stop` what holds the command. True once that has ended. */
static bool reap(pid_t command, int *stop)
{
    take_pending(SIGCHLD, NULL);
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (child != command)
            continue;
        if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
            *stop = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
            continue;
        }
        host_drain();
        bool was_last = waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD;
        channel_send(COMMAND_CHANNEL, was_last ? NOTE_EXITED_LAST : NOTE_EXITED,
                     command_status(status), -1);
        return true;
    }
    return false;
}

static bool wait_for_command(pid_t command, struct launch *launch, const struct group *group,
                             int children, struct error *error)
{
    struct pollfd sources[] = {{.fd = COMMAND_CHANNEL, .events = POLLIN},
                               {.fd = children, .events = POLLIN}};
    int stop = 0;
    bool is_reported = false;
    while (!reap(command, &stop)) {
        if (stop && !is_reported)
            channel_send(COMMAND_CHANNEL, NOTE_STOPPED, stop, -1);
        is_reported = stop != 0;
        if (poll(sources, COUNT_OF(sources), -1) < 0)
            return error_system(error, "cannot wait for the command");
        if (!sources[0].revents)
            continue;
        struct note note;
        if (!channel_receive(COMMAND_CHANNEL, &note, error))
            return false;
        SCOPED_DESCRIPTOR received = note.descriptor;
        if (note.kind == NOTE_EXEC) {
            exec_start(received, launch);
            continue;
        }
        if (note.kind == NOTE_PUBLISH) {
            host_publish(note.value, received);
            continue;
        }
        if (note.kind != NOTE_SIGNAL)
            return error_set(error, "an unexpected message on the sandbox's channel");
        pass_signal(command, group, note.value);
        if (note.value == SIGCONT) {
            channel_send(COMMAND_CHANNEL, NOTE_CONTINUED, 0, -1);
            is_reported = false;
        }
    }
    return true;
}

static bool run(struct launch *launch, const struct group *group, struct error *error)
{
    if (!group_scope_shim(group, error) ||
        (launch->isolation != ISOLATION_NAMESPACE && !host_start(launch, error)))
        return false;
    int children = command_watch_children();
    pid_t command = children < 0 ? -1 : fork();
    if (command < 0)
        return error_system(error, "cannot start the command");
    if (command == 0)
        become_command(launch, group);
    /* As a shell does: whichever of us runs first, the command is in its group before we go on. */
    if (group->guard == GROUP_SEPARATE)
        setpgid(command, group->id);

    /* What the group got before the fork, the command did not. */
    for (int number = 1; number < NSIG; number++)
        take_pending(number, NULL);
    return wait_for_command(command, launch, group, children, error);
}

int sandbox_shim_main(int argc, char **argv)
{
    uint64_t channel = 0;
    if (getpid() != 1 || !slice_to_number(slice_of(argv[argc - 1]), INT_MAX, &channel)) {
        report(SHIM_COMMAND " is a part of `keyhole run`, and no command of its own");
        return STATUS_SHIM_FAILED;
    }

    struct error error = {0};
    struct launch launch = {0};
    struct group group;
    bool nests = strcmp(argv[1], SHIM_NEST_FLAG) == 0;
    bool ok = isolate((int)channel, nests, &error) && group_prepare(&group, &error) &&
              renames_assist(COMMAND_CHANNEL, &error) &&
              channel_send(COMMAND_CHANNEL, NOTE_SHIM_READY, 0, -1) &&
              limits_receive(COMMAND_CHANNEL, &error) && take_standard_error(&error) &&
              await_start(&launch, &error) && run(&launch, &group, &error);
    if (!ok)
        channel_send_failure(COMMAND_CHANNEL, &error);
    launch_free(&launch);
    return ok ? 0 : STATUS_SHIM_FAILED;
}
