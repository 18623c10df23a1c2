/* The plain files of a git folder that come back: the state of a merge or rebase, and hooks. */
#include <fnmatch.h>

#include "sandbox/files/path.h"
#include "sandbox/workspace/git/export.h"

#define STEPS "a rebase's steps can run programs"

/* Patterns for fnmatch(3), with FNM_EXTMATCH. The first that matches decides. */
static const struct {
    const char *pattern;
    const char *reason;       /* for holding it, or null */
    bool is_removal_harmless; /* as when the command finishes a rebase that the user began */
} kinds[] = {
    {"@(MERGE_@(HEAD|MSG|MODE)|@(CHERRY_PICK|REVERT|REBASE)_HEAD|SQUASH_MSG)", NULL, true},
    {"info/@(exclude|sparse-checkout)", NULL, true},
    {"@(rebase-merge|rebase-apply|sequencer)?(/*)", STEPS, true},
    {"@(MERGE_AUTOSTASH|BISECT_*)", "git acts on it", true},
    {"info/attributes", "it can make git run a filter", false},
    {"hooks/!(*.sample)", "git runs it", false},
    {"worktrees/*", "it is a new work tree's", false},
};

static bool export_file(struct export *export, const char *file, size_t kind, struct error *error)
{
    struct changes *changes = export->result->changes;
    SCOPED(content_close) struct content base = NO_CONTENT;
    SCOPED(content_close) struct content theirs = NO_CONTENT;
    int run = export->plan->run;
    struct change change = {.path = arena_format(&export->arena, "%s%s", export->folder, file)};
    bool ok = content_open(run, PATH(EXPORT_BASE "%s", file), &base, error) &&
              content_open(run, PATH(EXPORT_THEIRS "%s", file), &theirs, error);
    mode_t mode = theirs.status.st_mode;
    if (mode || !kinds[kind].is_removal_harmless)
        change.reason = kinds[kind].reason;
    /* A link would have the host's git read, or write to, a file of the command's choice. */
    bool is_wanted = !mode || S_ISREG(mode) || (S_ISLNK(mode) && change.reason);
    if (ok && is_wanted && !content_equal(&base, &theirs))
        ok = side_describe(changes, &base, &change.before, error) &&
             side_save(changes, &theirs, true, &change.after, error) &&
             changes_put(changes, &change, error);
    return ok;
}

/* Adds what the copy has under the folders that `kinds` look into, by paths within the copy. */
static void list_files(struct export *export, const char *copy, const char *part,
                       struct words *files)
{
    SCOPED(words_free) struct words tops = {0};
    SCOPED(words_free) struct words paths = {0};
    tree_list(export->plan->run, PATH("%s%s", copy, part), &tops);
    for (size_t i = 0; i < tops.count; i++) {
        if (fnmatch("@(objects|refs|logs|modules|lfs)", path_name(tops.items[i]), FNM_EXTMATCH))
            tree_list_all(export->plan->run, tops.items[i], &paths);
    }
    for (size_t i = 0; i < paths.count; i++)
        WORDS_ADD(files, paths.items[i] + strlen(copy));
}

/* The command has only a sketch of the host's other work trees, and cannot change them. */
static bool is_of_hosts_worktree(struct export *export, const char *name)
{
    if (strncmp(name, "worktrees/", strlen("worktrees/")) != 0)
        return false;
    size_t length = strlen("worktrees/") + strcspn(name + strlen("worktrees/"), "/");
    return tree_type(export->plan->host, PATH("%s/%.*s", export->folder, (int)length, name));
}

bool export_files(struct export *export, const char *part, struct error *error)
{
    SCOPED(words_free) struct words files = {0};
    list_files(export, EXPORT_BASE, part, &files);
    list_files(export, EXPORT_THEIRS, part, &files);
    words_sort(&files);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++) {
        const char *name = files.items[i] + strlen(part) + 1;
        size_t kind = 0;
        while (kind < COUNT_OF(kinds) && fnmatch(kinds[kind].pattern, name, FNM_EXTMATCH) != 0)
            kind++;
        if (kind < COUNT_OF(kinds) && !is_of_hosts_worktree(export, name))
            ok = export_file(export, files.items[i], kind, error);
    }
    return ok;
}
