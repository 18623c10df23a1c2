#include "sandbox/runner/foreground.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/channel.h"

enum {
    WAIT_LIMIT = 2000, /* in milliseconds */
};

bool foreground_add_rule(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(ioctl), 1,
                            SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSPGRP)) == 0;
}

bool foreground_hand_back(const struct seccomp_notif *request, int channel)
{
    pid_t group = -1;
    SCOPED_DESCRIPTOR memory = open(PATH("/proc/%u/mem", request->pid), O_RDONLY | O_CLOEXEC);
    if (pread(memory, &group, sizeof group, (off_t)request->data.args[2]) != sizeof group || group)
        return false;
    /* Only a group in here has a number, so this takes the terminal from nobody outside. */
    SCOPED_DESCRIPTOR terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (tcgetpgrp(terminal) > 0)
        channel_send(channel, NOTE_TAKE_TERMINAL, 0, -1);
    /* Whoever started the shell would be stopped if it read the terminal too soon. */
    for (int i = 0; i < WAIT_LIMIT && tcgetpgrp(terminal) > 0; i++)
        usleep(1000);
    return tcgetpgrp(terminal) == 0;
}
