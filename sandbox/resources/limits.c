#include "sandbox/resources/limits.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/channel.h"

enum {
    /* The kernel keeps the first 300 numbers for processes that start early. */
    LEAST_PID_MAX = 512,
};

static int cgroup = -1;
static int process_limit;

/*
 * RLIMIT_NPROC does not bind root. Since Linux 6.14 each pid namespace has a pid_max of its own,
 * which does. Before that, the name leads to the whole machine's setting, which must stay as it is.
 */
static void limit_pid_namespace(int settings, int host_pid_max)
{
    SCOPED_DESCRIPTOR own = openat(settings, "pid_max", O_WRONLY | O_CLOEXEC);
    struct stat ours;
    struct stat hosts;
    if (fstat(own, &ours) == 0 && fstat(host_pid_max, &hosts) == 0 && ours.st_dev == hosts.st_dev &&
        ours.st_ino != hosts.st_ino)
        (void)dprintf(own, "%d", process_limit > LEAST_PID_MAX ? process_limit : LEAST_PID_MAX);
}

bool limits_receive(int channel, struct error *error)
{
    /* These two lead out of the sandbox, so they must not outlast this function. */
    SCOPED_DESCRIPTOR settings = -1;
    SCOPED_DESCRIPTOR host_pid_max = -1;
    struct note note;
    while (channel_receive(channel, &note, error)) {
        if (note.kind == NOTE_CGROUP) {
            cgroup = note.descriptor;
        } else if (note.kind == NOTE_KERNEL_SETTINGS) {
            settings = note.descriptor;
        } else if (note.kind == NOTE_HOST_PID_MAX) {
            host_pid_max = note.descriptor;
        } else {
            REQUIRE(note.kind == NOTE_PROCESS_LIMIT);
            process_limit = note.value;
            if (host_pid_max >= 0)
                limit_pid_namespace(settings, host_pid_max);
            return true;
        }
    }
    return false;
}

void limits_use_cgroup(int entrance)
{
    cgroup = entrance;
}

int limits_descriptor(void)
{
    return cgroup;
}

bool limits_enter(struct error *error)
{
    if (cgroup >= 0 && write(cgroup, "0", 1) < 0)
        return error_system(error, "cannot put the command in its cgroup");
    /*
     * Set inside the sandbox's user namespace, this counts the sandbox's processes alone. Set
     * before that namespace was made, it would count all of the user's.
     */
    struct rlimit limit = {(rlim_t)process_limit, (rlim_t)process_limit};
    return !process_limit || setrlimit(RLIMIT_NPROC, &limit) == 0 ||
           error_system(error, "cannot limit the command's processes");
}
