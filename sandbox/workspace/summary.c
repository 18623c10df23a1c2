#include "sandbox/workspace/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sandbox/files/path.h"
#include "sandbox/workspace/git/import.h"

enum {
    NAME_LIMIT = 5,
    NAME_WIDTH = 80,
    NOTE_LIMIT = 8,
};

static const char *path_for_user(const char *working_folder, const char *path)
{
    size_t length = strlen(working_folder);
    return path_is_within(path, working_folder) && path[length] ? path + length + 1 : path;
}

static void label_ref(struct buffer *text, const char *name)
{
    static const char *const nouns[][2] = {{"refs/heads/", "branch "},
                                           {"refs/tags/", "tag "},
                                           {"refs/remotes/", "remote branch "},
                                           {"", ""}};
    size_t i = 0;
    while (strncmp(name, nouns[i][0], strlen(nouns[i][0])) != 0)
        i++;
    buffer_printf(text, "%s%s", nouns[i][1], name + strlen(nouns[i][0]));
}

void change_label(struct buffer *text, const struct change *change, const char *working_folder)
{
    const char *path = path_for_user(working_folder, change->path);
    if (change->kind <= CHANGE_OBJECTS) {
        buffer_printf(text, "%s%s", change->kind == CHANGE_REPOSITORY ? "repository " : "", path);
        return;
    }
    if (change->kind == CHANGE_REF)
        label_ref(text, change->name);
    else if (change->kind == CHANGE_STASH)
        buffer_printf(text, "stash %.7s", change->name);
    else
        buffer_printf(text, "%s %s", change->kind == CHANGE_INDEX ? "staged" : "git setting",
                      change->name);
    /* The project's own git folder goes without saying. */
    if (path[0] != '/' && strcmp(path, ".git") != 0 && strcmp(path, ".git/config") != 0)
        buffer_printf(text, " in %s", path);
}

bool change_is_worth_listing(const struct change *change)
{
    uint32_t before = change->before.mode;
    uint32_t after = change->after.mode;
    if (change->kind == CHANGE_FILE)
        return !(S_ISDIR(before) && !after) && !(S_ISDIR(after) && !before);
    return change->kind != CHANGE_OBJECTS && strcmp(change->name, DELETED_REF) != 0;
}

/* The first few names of some kind, and how many there are. */
struct names {
    struct buffer text;
    size_t count;
};

static void add_name(struct names *names, const struct change *change, const char *working_folder)
{
    if (names->count++ >= NAME_LIMIT)
        return;
    SCOPED(buffer_free) struct buffer label = {0};
    change_label(&label, change, working_folder);
    buffer_printf(&names->text, "%s%.*s%s", names->count > 1 ? ", " : "", NAME_WIDTH,
                  buffer_string(&label), buffer_length(&label) > NAME_WIDTH ? "..." : "");
}

static void print_names(const char *heading, struct names *names)
{
    if (names->count > NAME_LIMIT)
        buffer_printf(&names->text, " and %zu more", names->count - NAME_LIMIT);
    if (names->count)
        report("  %s: %s", heading, buffer_string(&names->text));
    buffer_free(&names->text);
}

struct tally {
    size_t added;
    size_t changed;
    size_t deleted;
    size_t folders;
    size_t staged;
    struct names gone;
    struct names in_git;
};

static bool is_routine(const struct change *change)
{
    return change->kind == CHANGE_FILE ? strstr(change->path, "/.git/") != NULL
                                       : strncmp(change->name, "refs/remotes/", 13) == 0 ||
                                             strncmp(change->name, "branch.", 7) == 0;
}

static void count(struct tally *tally, const struct change *change, const char *working_folder)
{
    bool is_file = change->kind == CHANGE_FILE;
    if (is_routine(change))
        return;
    if (!change_is_worth_listing(change))
        tally->folders += is_file;
    else if (change->kind == CHANGE_INDEX)
        tally->staged++;
    else if (is_file)
        ++*(!change->before.mode ? &tally->added
            : change->after.mode ? &tally->changed
                                 : &tally->deleted);
    if (!change_is_worth_listing(change) || change->kind == CHANGE_INDEX)
        return;
    if (is_file ? !change->after.mode : change->kind == CHANGE_REF && !change->after.value.length)
        add_name(&tally->gone, change, working_folder);
    else if (!is_file)
        add_name(&tally->in_git, change, working_folder);
}

static void add_part(struct buffer *line, uint64_t count, const char *noun, const char *verb)
{
    if (count)
        buffer_printf(line, "%s%" PRIu64 " %s%s %s", buffer_length(line) ? ", " : "", count, noun,
                      count == 1 ? "" : "s", verb);
}

static void print_tally(const struct run_summary *summary, const struct changes *changes,
                        const char *heading, const char *advice)
{
    struct tally tally = {0};
    size_t total = 0;
    struct change **sorted = changes_sorted(changes, &total);
    for (size_t i = 0; i < total; i++)
        count(&tally, sorted[i], summary->working_folder);
    free(sorted);

    SCOPED(buffer_free) struct buffer line = {0};
    add_part(&line, tally.added, "file", "added");
    add_part(&line, tally.changed, "file", "changed");
    add_part(&line, tally.deleted, "file", "deleted");
    add_part(&line, buffer_length(&line) ? 0 : tally.folders, "folder", "added or deleted");
    add_part(&line, summary->commit_count, "commit", "made");
    add_part(&line, summary->commit_count || tally.in_git.count ? 0 : tally.staged, "file",
             "staged");
    if (!buffer_length(&line) && tally.gone.count + tally.in_git.count)
        buffer_append(&line, SLICE("changes in git"));
    if (buffer_length(&line))
        report("%s%s; %s", heading, buffer_string(&line), advice);
    print_names("deleted", &tally.gone);
    print_names("git", &tally.in_git);
}

/* The many files of a stopped rebase or a new work tree count as one. The caller frees this. */
static char *find_group(const char *path)
{
    static const char *const folders[] = {"/rebase-merge/", "/rebase-apply/", "/sequencer/",
                                          "/.git/worktrees/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *found = strstr(path, folders[i]);
        if (found)
            return format_string("%.*s", (int)((size_t)(found - path) + strlen(folders[i]) - 1),
                                 path);
    }
    return NULL;
}

static void print_held(const struct run_summary *summary)
{
    char *group = NULL;
    struct names names = {0};
    size_t total = 0;
    struct change **sorted = changes_sorted(summary->held, &total);
    for (size_t i = 0; i < total; i++) {
        struct change change = *sorted[i];
        if (!change_is_worth_listing(&change) || (summary->review && !change.reason[0]) ||
            (group && change.kind == CHANGE_FILE && path_is_within(change.path, group)))
            continue;
        free(group);
        group = change.kind == CHANGE_FILE ? find_group(change.path) : NULL;
        change.path = group ? group : change.path;
        add_name(&names, &change, summary->working_folder);
    }
    free(group);
    free(sorted);
    if (names.count && !summary->review)
        report("%zu change%s held from the host; see `keyhole diff`, then `keyhole apply` or "
               "`keyhole discard`",
               names.count, names.count == 1 ? " is" : "s are");
    print_names(summary->review ? "read with care" : "held", &names);
}

void summary_of_run(const struct run_summary *summary)
{
    if (summary->review) {
        const char *name = strchr(summary->review, '-');
        SCOPED_STRING flag = format_string("%s%s", name ? " --name " : "", name ? name + 1 : "");
        SCOPED_STRING advice =
            format_string("see `keyhole diff%s`, then `keyhole apply%s` or `keyhole discard%s`",
                          flag, flag, flag);
        print_tally(summary, summary->held, "held for review: ", advice);
    } else {
        print_tally(summary, summary->done, "", "see `keyhole diff`, or `keyhole undo`");
    }
    print_held(summary);
    const struct words *notes = summary->notes;
    for (size_t i = 0; i < size_min(notes->count, NOTE_LIMIT); i++)
        report("%s", notes->items[i]);
    if (notes->count > NOTE_LIMIT)
        report("and %zu more such notes", notes->count - NOTE_LIMIT);
}
