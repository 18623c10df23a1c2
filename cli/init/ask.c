#include "cli/init/ask.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/state.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "supervisor/process.h"

enum {
    ANSWER_LIMIT = 1 << 20,
    ANSWER_TIMEOUT = 20 * 1000, /* milliseconds */
};

/* Nothing lies in the empty folder. */
static bool lies_in(const char *folder, const char *path)
{
    struct slice whole = slice_of(path);
    struct slice rest = slice_drop(whole, strlen(folder));
    return *folder && slice_starts_with(whole, slice_of(folder)) &&
           (rest.length == 0 || rest.data[0] == '/');
}

/* Whether `path`, or any folder on the way to it, resolves into `work`. */
static bool passes_through(const char *work, const char *path)
{
    char *rest = copy_string(path);
    bool found = false;
    for (char *slash; !found && (slash = strrchr(rest, '/')); *slash = '\0') {
        char *resolved = realpath(rest, NULL);
        found = resolved && lies_in(work, resolved);
        free(resolved);
    }
    free(rest);
    return found;
}

/* Adds the safe folders to `search`, as npm looks there for node. Null if none has the program. */
static char *find_program(const char *name, const char *work, struct buffer *search)
{
    char *program = NULL;
    struct slice folder;
    for (struct slice rest = slice_of(getenv("PATH")); slice_next(&rest, ':', &folder);) {
        char *path = format_string("%.*s/%s", SLICE_PRINT(folder), name);
        /* `npm run` puts the node_modules of every folder above the working one in PATH. */
        if (slice_starts_with(folder, SLICE("/")) && !strstr(path, "/node_modules/.bin/") &&
            !passes_through(work, path)) {
            buffer_printf(search, "%s%.*s",
                          buffer_length(search) ? ":" : "PATH=", SLICE_PRINT(folder));
            if (!program && access(path, X_OK) == 0)
                program = copy_string(path);
        }
        free(path);
    }
    return program;
}

static bool wait_for_success(const char *name, pid_t pid, int ended, struct error *error)
{
    struct pollfd wanted = {.fd = ended, .events = POLLIN};
    bool in_time = TEMP_FAILURE_RETRY(poll(&wanted, 1, ANSWER_TIMEOUT)) > 0;
    /* Until it is reaped, the group's number cannot pass to anyone else. */
    kill(-pid, SIGKILL);
    int status = process_reap(pid);
    if (!in_time)
        return error_set(error, "%s did not answer in time", name);
    if (status != 0)
        process_describe_end(name, status, error);
    return status == 0;
}

/* Its standard error is thrown away, since it could quote a registry's password. */
static bool run(struct process_plan *plan, struct buffer *answer, struct error *error)
{
    int output = memfd_create("answer", MFD_CLOEXEC);
    if (output < 0)
        return error_system(error, "cannot make a file in memory");
    plan->descriptors[STDIN_FILENO] = plan->descriptors[STDERR_FILENO] = -1;
    plan->descriptors[STDOUT_FILENO] = output;
    plan->descriptor_count = 3;

    pid_t pid = 0;
    int ended = process_start(plan, &pid, error);
    bool ok = ended >= 0 && wait_for_success(plan->arguments[0], pid, ended, error) &&
              descriptor_read_all(output, ANSWER_LIMIT, answer, error);
    descriptor_close(&ended);
    descriptor_close(&output);
    return ok;
}

static bool check_own_file(const char *work, const char *home, const char *name,
                           struct error *error)
{
    char *path = format_string("%s/%s", home, name);
    bool ok =
        !passes_through(work, path) ||
        error_set(error, "~/%s leads into the working folder; run `keyhole init` from another",
                  name);
    free(path);
    return ok;
}

/* The working folder; or "" in / and the home folder, which `run` refuses to give to an agent. */
static char *find_agents_folder(const char *home, struct error *error)
{
    char *work = realpath(".", NULL);
    char *resolved_home = realpath(home, NULL);
    if (!work)
        error_format_system(error, "cannot find the working folder");
    else if (strcmp(work, "/") == 0 || (resolved_home && lies_in(work, resolved_home)))
        work[0] = '\0';
    free(resolved_home);
    return work;
}

bool ask_program(const char *const *arguments, const char *own_file, struct buffer *answer,
                 struct error *error)
{
    struct buffer search = {0};
    char *home = home_folder(error);
    char *work = home ? find_agents_folder(home, error) : NULL;
    bool ok = work && (!own_file || check_own_file(work, home, own_file, error));
    char *program = ok ? find_program(arguments[0], work, &search) : NULL;
    if (ok && !program)
        ok = error_set(error, "%s is not in PATH, outside the working folder", arguments[0]);
    if (ok) {
        char *home_variable = format_string("HOME=%s", home);
        const char *environment[] = {buffer_string(&search), home_variable, NULL};
        struct process_plan plan = {program, arguments, .environment = environment};
        ok = run(&plan, answer, error);
        free(home_variable);
    }
    free(program);
    free(work);
    free(home);
    buffer_free(&search);
    return ok;
}
