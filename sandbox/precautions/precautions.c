#include "sandbox/precautions/precautions.h"

#include <stdlib.h>
#include <time.h>

#include "lib/base/encoding.h"
#include "sandbox/path.h"
#include "sandbox/precautions/keys.h"
#include "sandbox/precautions/snapshot.h"

enum {
    ENTRY_LIMIT = 100000,
    LINE_LIMIT = 10,
    NAME_LIMIT = 160,
};

struct precautions {
    void (*warn)(void *context, const char *text);
    void *context;
    size_t findings; /* in the list that is being written */
    char *policy_path;
    struct fingerprint policy;
    struct tree tree;
    struct snapshot before;
    struct timespec began_at;
    bool saw_everything; /* at the start */
};

static const char *const nouns[] = {
    [WATCHED_REPOSITORY] = "git repository",
    [WATCHED_POINTER] = "git link",
    [WATCHED_CONFIGURATION] = "git configuration",
    [WATCHED_ATTRIBUTES] = "git attributes file",
    [WATCHED_HOOK] = "git hook",
};

PRINTF_LIKE(2, 3) static void say(const struct precautions *precautions, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    buffer_append(&line, SLICE("warning: "));
    encode_printable(&line, buffer_slice(&text));
    precautions->warn(precautions->context, buffer_string(&line));
    buffer_free(&line);
    buffer_free(&text);
}

static void end_list(struct precautions *precautions, const char *what)
{
    if (precautions->findings > LINE_LIMIT)
        say(precautions, "and %zu more %s", precautions->findings - LINE_LIMIT, what);
    precautions->findings = 0;
}

static void warn_of_key(struct precautions *precautions, const char *path, const char *clause)
{
    if (clause && ++precautions->findings <= LINE_LIMIT)
        say(precautions,
            "%.*s %s, and the command can read it; move keys out of the working folder", NAME_LIMIT,
            path, clause);
}

/* Installed packages are most of a tree, and their test keys are nobody's secret. */
static bool holds_packages(const struct tree_entry *entry)
{
    return strcmp(entry->name, "node_modules") == 0 || strcmp(entry->name, "site-packages") == 0;
}

static bool visit_after(void *snapshot, const struct tree_entry *entry)
{
    return !holds_packages(entry) && snapshot_visit(snapshot, entry);
}

static bool visit_before(void *context, const struct tree_entry *entry)
{
    struct precautions *precautions = context;
    warn_of_key(precautions, entry->path, likely_key_in_file(&precautions->tree, entry));
    return visit_after(&precautions->before, entry);
}

static void survey_folder(struct precautions *precautions)
{
    precautions->before.tree = &precautions->tree;
    tree_walk(&precautions->tree, ".", ENTRY_LIMIT, visit_before, precautions);
    precautions->saw_everything = !precautions->tree.incomplete;
    LIST_EACH (link, &precautions->before.files) {
        const struct watched *file = CONTAINER_OF(link, struct watched, link);
        warn_of_key(precautions, file->path, file->likely_key);
    }
    end_list(precautions, "files that may hold keys");
    /* The clock that file times come from. */
    REQUIRE(clock_gettime(CLOCK_REALTIME_COARSE, &precautions->began_at) == 0);
}

struct precautions *precautions_begin(const char *working_folder, const char *policy_path,
                                      void (*warn)(void *context, const char *text), void *context)
{
    struct precautions *precautions = allocate(sizeof *precautions);
    precautions->warn = warn;
    precautions->context = context;
    if (policy_path) {
        precautions->policy_path = copy_string(policy_path);
        precautions->policy = fingerprint_of_path(policy_path);
    }
    struct error error;
    if (tree_open(&precautions->tree, working_folder, &error))
        survey_folder(precautions);
    else
        say(precautions, "cannot look for keys or changes to git in %s", error.message);
    return precautions;
}

static void warn_of_change(struct precautions *precautions, const struct watched *file,
                           const char *change)
{
    if (++precautions->findings <= LINE_LIMIT)
        say(precautions, "%s %.*s was %s during the run; review it before you run git there",
            nouns[file->kind], NAME_LIMIT, file->path, change);
}

/* If the first look was cut short, a file that it missed need not be new. */
static bool is_new(const struct precautions *precautions, const struct watched *file)
{
    struct timespec changed = file->changed_at;
    struct timespec began = precautions->began_at;
    return !snapshot_find(&precautions->before, file->path) &&
           (precautions->saw_everything || changed.tv_sec > began.tv_sec ||
            (changed.tv_sec == began.tv_sec && changed.tv_nsec >= began.tv_nsec));
}

static void warn_of_additions(struct precautions *precautions, const struct snapshot *after)
{
    const char *new_repository = NULL; /* its files come right after it, and need no lines */
    LIST_EACH (link, &after->files) {
        const struct watched *file = CONTAINER_OF(link, struct watched, link);
        if (!is_new(precautions, file) ||
            (new_repository && path_is_within(file->path, new_repository)))
            continue;
        warn_of_change(precautions, file, "created");
        if (file->kind == WATCHED_REPOSITORY)
            new_repository = file->path;
    }
}

static void compare_folder(struct precautions *precautions)
{
    /* What was there comes first, so that no amount of new files can crowd it out. */
    struct snapshot after = {.tree = &precautions->tree};
    LIST_EACH (link, &precautions->before.files) {
        const struct watched *was = CONTAINER_OF(link, struct watched, link);
        snapshot_add(&after, was->path, was->kind);
        const struct watched *now = snapshot_find(&after, was->path);
        if (!now)
            warn_of_change(precautions, was, "removed or hidden");
        else if (!fingerprint_equal(&was->fingerprint, &now->fingerprint))
            warn_of_change(precautions, was, "changed");
    }
    tree_walk(&precautions->tree, ".", ENTRY_LIMIT, visit_after, &after);
    warn_of_additions(precautions, &after);
    end_list(precautions, "changes to git hooks and configuration");
    if (precautions->tree.incomplete)
        say(precautions, "part of the working folder is too large, too deep or unreadable, and was "
                         "not checked for keys or changes to git");
    snapshot_free(&after);
}

void precautions_end(struct precautions *precautions)
{
    if (!precautions)
        return;
    if (precautions->policy_path) {
        struct fingerprint now = fingerprint_of_path(precautions->policy_path);
        if (!fingerprint_equal(&precautions->policy, &now))
            say(precautions, "the policy %s was changed during the run; review it before the next",
                precautions->policy_path);
    }
    if (precautions->tree.path)
        compare_folder(precautions);
    snapshot_free(&precautions->before);
    tree_close(&precautions->tree);
    free(precautions->policy_path);
    free(precautions);
}
