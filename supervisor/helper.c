#include "supervisor/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    OUTPUT_LIMIT = 32 * 1024, /* half of what a pipe holds, so that going over it shows */
    CHECK_INTERVAL = 50,      /* milliseconds */
};

void helper_kill(struct helper *helper, const char *reason)
{
    if (!helper->pid || helper->killed_for)
        return;
    helper->killed_for = reason;
    kill(-helper->pid, SIGKILL);
}

static void check_output(struct helper *helper)
{
    int waiting = 0;
    if (ioctl(helper->output, FIONREAD, &waiting) < 0 || waiting > OUTPUT_LIMIT)
        helper_kill(helper, "printed more than 32 KiB");
}

static void on_check(struct timer *timer)
{
    struct helper *helper = CONTAINER_OF(timer, struct helper, check);
    check_output(helper);
    if (clock_now() >= helper->deadline)
        helper_kill(helper, "did not finish in time");
    timer_set(timer, CHECK_INTERVAL);
}

static void describe_failure(struct helper *helper, int status, struct error *problem)
{
    char said[512];
    ssize_t count = helper->complaint < 0 ? 0 : read(helper->complaint, said, sizeof said);
    struct slice line = slice_bytes(said, count > 0 ? (size_t)count : 0);
    struct slice first = slice_before(line, '\n');
    uint64_t seconds = 0;
    if (slice_to_number(first, UINT32_MAX, &seconds)) {
        helper->retry_at = clock_now() + seconds * 1000;
        line = slice_drop(line, first.length + 1);
    }
    if (slice_starts_with(line, SLICE("keyhole: ")))
        line = slice_drop(line, SLICE("keyhole: ").length);
    if (helper->killed_for)
        error_format(problem, "%s %s", helper->name, helper->killed_for);
    else if (line.length)
        error_format(problem, "%.*s", SLICE_PRINT(slice_before(line, '\n')));
    else
        process_describe_end(helper->name, status, problem);
}

static void on_ended(struct watch *watch)
{
    struct helper *helper = CONTAINER_OF(watch, struct helper, ended);
    check_output(helper);
    int status = process_end_group(helper->pid);
    helper->pid = 0;
    watch_close(watch);
    timer_cancel(&helper->check);

    struct error problem = {""};
    int output = helper->output;
    if (status != 0 || helper->killed_for) {
        describe_failure(helper, status, &problem);
        descriptor_close(&output);
    }
    descriptor_close(&helper->complaint);
    helper->done(helper, output, &problem);
}

/* Only our end is non-blocking: whatever the helper leaves running may keep the other open. */
static bool make_pipe(int ends[2], struct error *error)
{
    return (pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0) ||
           error_system(error, "cannot make a pipe");
}

void helper_start(struct helper *helper, struct process_plan *plan, bool is_ours, uint32_t timeout)
{
    REQUIRE(!helper->pid);
    struct error error;
    int output[2] = {-1, -1};
    int complaint[2] = {-1, -1};
    int ended = -1;
    if (make_pipe(output, &error) && (!is_ours || make_pipe(complaint, &error))) {
        plan->descriptors[STDOUT_FILENO] = output[1];
        plan->descriptors[STDERR_FILENO] = complaint[1];
        ended = process_start(plan, &helper->pid, &error);
    }
    descriptor_close(&output[1]);
    descriptor_close(&complaint[1]);
    if (ended < 0) {
        descriptor_close(&output[0]);
        descriptor_close(&complaint[0]);
        helper->done(helper, -1, &error);
        return;
    }

    helper->name = plan->arguments[0];
    helper->output = output[0];
    helper->complaint = complaint[0];
    helper->deadline = clock_now() + timeout;
    helper->killed_for = NULL;
    watch_init(&helper->ended, helper->loop, ended, WATCH_READ, on_ended);
    watch_start(&helper->ended);
    timer_init(&helper->check, helper->loop, on_check);
    timer_set(&helper->check, CHECK_INTERVAL);
}
