#include "lib/base/forked.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct outcome {
    bool ok;
    struct error error;
};

static _Noreturn void be_child(child_job *job, const void *argument, int channel)
{
    struct outcome outcome = {0};
    outcome.ok = prctl(PR_SET_DUMPABLE, 0) == 0
                     ? job(argument, &outcome.error)
                     : error_system(&outcome.error, "cannot protect a key");
    /* Smaller than PIPE_BUF, so it arrives whole or not at all. */
    _exit(write(channel, &outcome, sizeof outcome) == sizeof outcome ? 0 : 1);
}

bool forked_start(struct forked *forked, child_job *job, const void *argument, struct error *error)
{
    int channel[2] = {-1, -1};
    pid_t child = pipe2(channel, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        be_child(job, argument, channel[1]);
    descriptor_close(&channel[1]);
    if (child < 0)
        descriptor_close(&channel[0]);
    *forked = (struct forked){child, channel[0]};
    return child > 0 || error_system(error, "cannot start a process to handle the key");
}

bool forked_finish(struct forked *forked, struct error *error)
{
    struct outcome outcome = {0};
    ssize_t count = TEMP_FAILURE_RETRY(read(forked->channel, &outcome, sizeof outcome));
    (void)TEMP_FAILURE_RETRY(waitpid(forked->child, NULL, 0));
    descriptor_close(&forked->channel);
    if (count != sizeof outcome)
        return error_set(error, "the process that handles the key was interrupted or died");
    outcome.error.message[sizeof outcome.error.message - 1] = '\0';
    return outcome.ok || error_set(error, "%s", outcome.error.message);
}

bool run_in_child(child_job *job, const void *argument, struct error *error)
{
    struct forked forked;
    return forked_start(&forked, job, argument, error) && forked_finish(&forked, error);
}
