#include "sandbox/runner/confined.h"

#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/bubblewrap.h"

enum {
    TIME_LIMIT = 10 * 60 * 1000, /* in milliseconds */
    OUTPUT_LIMIT = 256 * 1024 * 1024,
    COMPLAINT_LIMIT = 512,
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

static void free_words(struct program_call *call)
{
    words_free(&call->mounts);
    words_free(&call->environment);
    words_free(&call->arguments);
}

int program_run(struct program_call *call, struct error *error)
{
    SCOPED(words_free) struct words command = {0};
    if (!call->is_unconfined)
        add_confinement(&command, &call->mounts);
    words_add_all(&command, (const char *const *)call->arguments.items);

    SCOPED_DESCRIPTOR complaints = memory_file_empty("complaints", error);
    const int *given = call->descriptors;
    struct process_plan plan = {command.items[0],
                                (const char *const *)command.items,
                                (const char *const *)call->environment.items,
                                {given[0], given[1], complaints, given[2]},
                                .descriptor_count = 4};
    int status = 0;
    bool has_run = complaints >= 0 && process_run(&plan, TIME_LIMIT, &status, error);
    if (has_run && status != 0)
        explain(call->arguments.items[0], complaints, error);
    free_words(call);
    return has_run && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int program_run_text(struct program_call *call, struct slice input, struct buffer *output,
                     struct error *error)
{
    int *ends = call->descriptors;
    ends[0] = memory_file("input", input, error);
    ends[1] = memory_file_empty("output", error);
    int status = ends[0] >= 0 && ends[1] >= 0 ? program_run(call, error) : -1;
    if (status >= 0 && output && !descriptor_read_all(ends[1], OUTPUT_LIMIT, output, error))
        status = -1;
    descriptor_close(&ends[1]);
    descriptor_close(&ends[0]);
    free_words(call);
    return status;
}
