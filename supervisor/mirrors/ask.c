#include "supervisor/mirrors/ask.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/state.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/process.h"
#include "sandbox/files/homes.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/repository.h"

enum {
    ANSWER_LIMIT = 1 << 20,
    ANSWER_TIMEOUT = 20 * 1000, /* milliseconds */
};

/* Whether an agent could have chosen where `path` leads. If it cannot be followed, then yes. */
static bool passes_through(const struct words *written, const char *path)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool does = !path_trace(path, &steps, &ignored);
    for (size_t i = 0; !does && i < steps.count; i++)
        does = path_find_folder(written, steps.items[i]) != NULL;
    return does;
}

/* Adds the safe folders to `search`, as npm looks there for node. Null if none has the program. */
static char *find_program(const char *name, const struct words *written, struct buffer *search)
{
    char *program = NULL;
    struct slice folder;
    for (struct slice rest = slice_of(getenv("PATH")); slice_next(&rest, ':', &folder);) {
        SCOPED_STRING path = format_string("%.*s/%s", SLICE_PRINT(folder), name);
        SCOPED_STRING node = format_string("%.*s/node", SLICE_PRINT(folder));
        /* `npm run` puts the node_modules of every folder above the working one in PATH. */
        if (folder.length && path[0] == '/' && !strstr(path, "/node_modules/.bin/") &&
            !passes_through(written, path) && !passes_through(written, node)) {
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

/* Adds a canonical folder, or the outermost work tree that holds it. */
static void add_work_tree(const char *start, const char *home, struct words *written)
{
    if (!may_be_agents(start, home))
        return;
    SCOPED_STRING folder = copy_string(start);
    for (;;) {
        SCOPED_STRING parent = path_parent(folder);
        SCOPED_STRING top = repository_find_top(parent);
        if (!top || !may_be_agents(top, home))
            break;
        folder[strlen(top)] = '\0';
    }
    WORDS_ADD(written, folder);
}

/* What agents are known to write: this work tree, and the homes and folders of earlier runs. */
static bool list_written(const char *home, struct words *written, struct error *error)
{
    SCOPED(words_free) struct words homes = {0};
    SCOPED_STRING state = NULL;
    SCOPED_STRING here = realpath(".", NULL);
    if (!here)
        return error_system(error, "cannot find the working folder");
    if (!state_folder_find(&state, error) || (state && !homes_list(state, &homes, error)))
        return false;
    add_work_tree(here, home, written);
    for (size_t i = 0; i < homes.count; i++) {
        SCOPED_STRING earlier_home = realpath(homes.items[i], NULL);
        SCOPED_STRING earlier_folder = home_working_folder(homes.items[i]);
        if (earlier_home)
            WORDS_ADD(written, earlier_home);
        if (earlier_folder)
            WORDS_ADD(written, earlier_folder);
    }
    return true;
}

/* The absolute path, for the caller to free; or null. */
static char *locate_file(const char *path, struct error *error)
{
    SCOPED(words_free) struct words written = {0};
    SCOPED_STRING home = home_folder(error);
    if (!home || !list_written(home, &written, error))
        return NULL;
    SCOPED_STRING whole = *path == '~' ? format_string("%s%s", home, path + 1) : copy_string(path);
    if (!passes_through(&written, whole))
        return copy_string(whole);
    error_format(error, "%s leads into the working folder, or into an earlier run's", path);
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
    SCOPED(words_free) struct words written = {0};
    SCOPED_STRING home = home_folder(error);
    if (!home || !list_written(home, &written, error))
        return false;
    SCOPED_STRING program = find_program(arguments[0], &written, &search);
    if (!program)
        return error_set(error, "%s is not in PATH, outside the working folder and earlier runs'",
                         arguments[0]);
    return run(program, arguments,
               (const char *const[]){buffer_string(&search), PATH("HOME=%s", home), NULL}, answer,
               error);
}
