#include "cli/verify/subject.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/net/loop.h"

enum {
    TEXT_LIMIT = 1 << 16,
};

static void close_streams(struct subject *subject)
{
    descriptor_close(&subject->questions);
    descriptor_close(&subject->answers);
    descriptor_close(&subject->complaints);
    subject->pid = 0;
}

bool subject_start(struct subject *subject, struct decoys *decoys, const struct words *arguments,
                   const char *folder, struct error *error)
{
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    int complaints = memory_file_empty("complaints", error);
    bool ok = complaints >= 0 && ((pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0) ||
                                  error_system(error, "cannot start a probe"));
    struct process_plan plan = {"/proc/self/exe",
                                (const char *const *)arguments->items,
                                (const char *const *)environ,
                                {input[0], output[1], complaints},
                                3,
                                folder};
    *subject = (struct subject){0, input[1], output[0], complaints, .decoys = decoys};
    SCOPED_DESCRIPTOR ended = ok ? process_start(&plan, &subject->pid, error) : -1;
    if (ended < 0)
        close_streams(subject);
    descriptor_close(&input[0]);
    descriptor_close(&output[1]);
    return subject->pid > 0;
}

static bool await_exit(struct decoys *decoys, pid_t pid)
{
    SCOPED_DESCRIPTOR process = (int)syscall(SYS_pidfd_open, pid, 0);
    return process >= 0 && decoys_serve_until(decoys, process, clock_now() + SUBJECT_TIMEOUT);
}

/* The end of its questions ends the probe, and with it the run. */
static void reap(struct subject *subject)
{
    descriptor_close(&subject->questions);
    if (!await_exit(subject->decoys, subject->pid))
        kill(subject->pid, SIGKILL);
    waitpid(subject->pid, NULL, 0);
}

void subject_end(struct subject *subject)
{
    if (!subject->pid)
        return;
    reap(subject);
    close_streams(subject);
}

static bool give_up(struct subject *subject, struct error *error)
{
    subject_resume(subject);
    reap(subject);
    SCOPED(buffer_free) struct buffer complaints = {0};
    struct slice last = SLICE("the probe did not answer");
    if (descriptor_read_all(subject->complaints, TEXT_LIMIT, &complaints, error)) {
        /* Warnings may come first; the reason for failing is the last line. */
        struct slice rest = buffer_slice(&complaints);
        for (struct slice line; slice_next(&rest, '\n', &line);)
            last = line;
    }
    if (slice_starts_with(last, SLICE("keyhole: ")))
        last = slice_drop(last, strlen("keyhole: "));
    error_format(error, "%.*s", SLICE_PRINT(last));
    close_streams(subject);
    return false;
}

/* An answer is one short write to a pipe, so it comes whole. */
static bool receive(struct subject *subject, struct answer *answer)
{
    uint64_t deadline = clock_now() + SUBJECT_TIMEOUT + subject->start_seconds * UINT64_C(1000);
    subject->start_seconds = 0;
    if (!decoys_serve_until(subject->decoys, subject->answers, deadline))
        return false;
    ssize_t count = read(subject->answers, answer->text, sizeof answer->text);
    return count > 0 && answer->text[count - 1] == '\0';
}

bool subject_ask(struct subject *subject, const char *verb, const char *argument,
                 struct answer *answer, struct error *error)
{
    if (!subject->pid)
        return error_set(error, "the probe has ended");
    unsigned contacts = subject->decoys->contacts;
    SCOPED_STRING question = format_string("%s %s", verb, argument);
    struct slice with_nul = slice_bytes(question, strlen(question) + 1);
    bool ok = descriptor_write_all(subject->questions, with_nul, error) && receive(subject, answer);
    answer->reached_decoy = subject->decoys->contacts != contacts;
    return ok || give_up(subject, error);
}

/* The pid in a /proc/PID/stat that reads "PID (keyhole-NAME) STATE PARENT ...", or 0. */
static pid_t match_process(struct slice line, const char *process, pid_t parent)
{
    struct slice fields[4] = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        slice_next(&line, ' ', &fields[i]);
    SCOPED_STRING name = format_string("(keyhole-%.7s)", process);
    uint64_t pid = 0;
    uint64_t its_parent = 0;
    /* A longer name could imitate the fields, but the kernel keeps only 15 bytes of one. */
    bool matches = slice_is(fields[1], name) && slice_to_number(fields[0], INT32_MAX, &pid) &&
                   slice_to_number(fields[3], INT32_MAX, &its_parent) &&
                   its_parent == (uint64_t)parent;
    return matches ? (pid_t)pid : 0;
}

static pid_t find_process(const char *process, pid_t parent)
{
    SCOPED(globfree) glob_t files = {0};
    if (glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &files) == GLOB_NOSPACE)
        fatal("out of memory");
    pid_t pid = 0;
    for (size_t i = 0; i < files.gl_pathc && !pid; i++) {
        SCOPED(buffer_free) struct buffer line = {0};
        struct error ignored; /* the process has ended */
        if (file_read(files.gl_pathv[i], TEXT_LIMIT, &line, &ignored))
            pid = match_process(buffer_slice(&line), process, parent);
    }
    return pid;
}

/* 0 if there is no telling. */
static uint64_t count_seccomp_filters(pid_t pid)
{
    struct slice field = SLICE("\nSeccomp_filters:\t");
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    if (!file_read(PATH("/proc/%d/status", pid), TEXT_LIMIT, &text, &ignored))
        return 0;
    struct slice rest = buffer_slice(&text);
    rest = slice_drop(rest, slice_search(rest, field) + field.length);
    uint64_t count = 0;
    return slice_to_number(slice_take(rest, slice_find(rest, '\n')), INT32_MAX, &count) ? count : 0;
}

bool subject_check_filter(const struct subject *subject, const char *process, struct error *error)
{
    return count_seccomp_filters(find_process(process, subject->pid)) >
               count_seccomp_filters(subject->pid) ||
           error_set(error, "the %s runs with no seccomp filter of its own", process);
}

bool subject_kill_process(struct subject *subject, const char *process, struct error *error)
{
    REQUIRE(subject->pid > 0);
    siginfo_t change = {0};
    if (kill(subject->pid, SIGSTOP) < 0 ||
        waitid(P_PID, (id_t)subject->pid, &change, WSTOPPED | WEXITED | WNOWAIT) < 0 ||
        change.si_code != CLD_STOPPED)
        return error_set(error, "cannot stop the supervisor");

    /* A stopped parent reaps nobody, so the pid cannot pass to another process. */
    pid_t pid = find_process(process, subject->pid);
    if (!pid)
        return error_set(error, "cannot find the %s's process", process);
    if (kill(pid, SIGKILL) < 0)
        return error_system(error, "cannot kill the %s", process);
    return await_exit(subject->decoys, pid) || error_set(error, "the %s did not die", process);
}

void subject_resume(struct subject *subject)
{
    if (subject->pid)
        kill(subject->pid, SIGCONT);
}
