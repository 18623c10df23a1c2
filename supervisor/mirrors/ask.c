#include "supervisor/mirrors/ask.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/state.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/process.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/repository.h"

enum {
    ANSWER_LIMIT = 1 << 20,
    ANSWER_TIMEOUT = 20 * 1000, /* milliseconds */
};

/* Whether `path`, or any folder on the way to it, resolves into `work`. */
static bool passes_through(const char *work, const char *path)
{
    SCOPED_STRING rest = copy_string(path);
    for (char *slash; (slash = strrchr(rest, '/')); *slash = '\0') {
        SCOPED_STRING resolved = realpath(rest, NULL);
        if (resolved && *work && path_is_within(resolved, work))
            return true;
    }
    return false;
}

/* Adds the safe folders to `search`, as npm looks there for node. Null if none has the program. */
static char *find_program(const char *name, const char *work, struct buffer *search)
{
    char *program = NULL;
    struct slice folder;
    for (struct slice rest = slice_of(getenv("PATH")); slice_next(&rest, ':', &folder);) {
        SCOPED_STRING path = format_string("%.*s/%s", SLICE_PRINT(folder), name);
        /* `npm run` puts the node_modules of every folder above the working one in PATH. */
        if (folder.length && path[0] == '/' && !strstr(path, "/node_modules/.bin/") &&
            !passes_through(work, path)) {
            buffer_printf(search, "%s%.*s",
                          buffer_length(search) ? ":" : "PATH=", SLICE_PRINT(folder));
            if (!program && access(path, X_OK) == 0)
                program = copy_string(path);
        }
    }
    return program;
}

/* Its standard error is thrown away, since it could quote a registry's password. */
static bool run(const char *program, const char *const *arguments, const char *const *environment,
                struct buffer *answer, struct error *error)
{
    SCOPED_DESCRIPTOR output = memory_file_empty("answer", error);
    struct process_plan plan = {
        program, arguments, environment, {-1, output, -1}, .descriptor_count = 3};
    int status = 0;
    if (output < 0 || !process_run(&plan, ANSWER_TIMEOUT, &status, error))
        return false;
    if (status == 0)
        return descriptor_read_all(output, ANSWER_LIMIT, answer, error);
    process_describe_end(arguments[0], status, error);
    return false;
}

/* `run` refuses to give an agent / or the home folder. */
static bool may_be_agents(const char *folder, const char *home)
{
    SCOPED_STRING resolved = realpath(home, NULL);
    return strcmp(folder, "/") != 0 && !(resolved && path_is_within(resolved, folder));
}

/* The outermost work tree, where an earlier run may have been; the working folder; or "". */
static char *find_agents_folder(const char *home, struct error *error)
{
    char *folder = realpath(".", NULL);
    if (!folder)
        error_format_system(error, "cannot find the working folder");
    else if (!may_be_agents(folder, home))
        folder[0] = '\0';
    while (folder && *folder) {
        SCOPED_STRING parent = path_parent(folder);
        SCOPED_STRING top = repository_find_top(parent);
        if (!top || !may_be_agents(top, home))
            break;
        folder[strlen(top)] = '\0';
    }
    return folder;
}

/* The absolute path, for the caller to free; or null. */
static char *locate_file(const char *path, struct error *error)
{
    SCOPED_STRING home = home_folder(error);
    SCOPED_STRING work = home ? find_agents_folder(home, error) : NULL;
    if (!work)
        return NULL;
    SCOPED_STRING whole = *path == '~' ? format_string("%s%s", home, path + 1) : copy_string(path);
    if (!passes_through(work, whole))
        return copy_string(whole);
    error_format(error, "%s leads into the working folder", path);
    return NULL;
}

bool ask_check_file(const char *path, struct error *error)
{
    SCOPED_STRING whole = locate_file(path, error);
    return whole != NULL;
}

bool ask_file(const char *path, struct buffer *contents, struct error *error)
{
    SCOPED_STRING whole = locate_file(path, error);
    return whole &&
           (access(whole, R_OK) < 0 || file_read_regular(whole, ANSWER_LIMIT, contents, error));
}

bool ask_program(const char *const *arguments, struct buffer *answer, struct error *error)
{
    SCOPED(buffer_free) struct buffer search = {0};
    SCOPED_STRING home = home_folder(error);
    SCOPED_STRING work = home ? find_agents_folder(home, error) : NULL;
    if (!work)
        return false;
    SCOPED_STRING program = find_program(arguments[0], work, &search);
    if (!program)
        return error_set(error, "%s is not in PATH, outside the working folder", arguments[0]);
    return run(program, arguments,
               (const char *const[]){buffer_string(&search), PATH("HOME=%s", home), NULL}, answer,
               error);
}
