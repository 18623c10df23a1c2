#include "sandbox/runner/confined.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/path.h"
#include "sandbox/runner/bubblewrap.h"

enum {
    TIME_LIMIT = 600, /* in seconds */
    OUTPUT_LIMIT = 256 * 1024 * 1024,
    COMPLAINT_LIMIT = 512,
    FIRST_SPARE_DESCRIPTOR = 10,
};

static void add_confinement(struct words *command, const struct words *mounts)
{
    static const char *const system[] = {"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"};
    WORDS_ADD(command, bubblewrap_locate(), "--unshare-all", "--unshare-user", "--cap-drop", "ALL",
              "--die-with-parent", "--new-session", "--dev", "/dev", "--dir", "/tmp");
    for (size_t i = 0; i < COUNT_OF(system); i++)
        WORDS_ADD(command, "--ro-bind-try", system[i], system[i]);
    for (size_t i = 0; i < mounts->count; i++)
        WORDS_ADD(command, mounts->items[i]);
    WORDS_ADD(command, "--chdir", "/tmp", "--");
}

static _Noreturn void become_program(const struct program_call *call, const struct words *command,
                                     int complaints)
{
    int wanted[] = {call->descriptors[0], call->descriptors[1], complaints, call->descriptors[2]};
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = fcntl(wanted[i] < 0 ? nothing : wanted[i], F_DUPFD, FIRST_SPARE_DESCRIPTOR);
    for (int i = 0; i < (int)COUNT_OF(wanted); i++) {
        if (dup2(wanted[i], i) < 0)
            _exit(127);
    }
    closefrom(COUNT_OF(wanted));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGALRM, SIG_DFL);
    alarm(TIME_LIMIT);
    /* Else it could still be writing when the next command finishes the run. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && chdir("/") == 0)
        execve(command->items[0], command->items, call->environment->items);
    report("%s: %s", command->items[0], strerror(errno));
    _exit(127);
}

static void explain(const char *program, int complaints, struct error *error)
{
    char text[COMPLAINT_LIMIT];
    off_t size = lseek(complaints, 0, SEEK_END);
    ssize_t count =
        pread(complaints, text, sizeof text, size > COMPLAINT_LIMIT ? size - COMPLAINT_LIMIT : 0);
    struct slice rest = slice_bytes(text, count > 0 ? (size_t)count : 0);
    struct slice chosen = SLICE("it did not finish");
    /* git's advice follows its error, and its summary follows the cause. */
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        chosen = line.length ? line : chosen;
        if (slice_starts_with(line, SLICE("error: ")) || slice_starts_with(line, SLICE("fatal: ")))
            break;
    }
    error_format(error, "%s: %.*s", path_name(program), SLICE_PRINT(chosen));
}

int program_run(const struct program_call *call, struct error *error)
{
    struct words command = {0};
    if (call->mounts)
        add_confinement(&command, call->mounts);
    words_add_all(&command, (const char *const *)call->arguments->items);

    int complaints = memfd_create("complaints", MFD_CLOEXEC);
    pid_t child = complaints < 0 ? -1 : fork();
    if (child == 0)
        become_program(call, &command, complaints);
    int status = -1;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        error_format_system(error, "cannot start %s", command.items[0]);
    else if (status != 0)
        explain(call->arguments->items[0], complaints, error);
    descriptor_close(&complaints);
    words_free(&command);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int program_run_text(struct program_call call, struct slice input, struct buffer *output,
                     struct error *error)
{
    int *ends = call.descriptors;
    ends[0] = memory_file("input", input, error);
    ends[1] = memfd_create("output", MFD_CLOEXEC);
    int status = -1;
    if (ends[0] >= 0 && (ends[1] >= 0 || error_system(error, "cannot make a file in memory")))
        status = program_run(&call, error);
    if (status >= 0 && output && !descriptor_read_all(ends[1], OUTPUT_LIMIT, output, error))
        status = -1;
    descriptor_close(&ends[1]);
    descriptor_close(&ends[0]);
    return status;
}
