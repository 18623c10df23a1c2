#include "sandbox/workspace/git/import.h"

#include <unistd.h>

#include "sandbox/files/path.h"

enum {
    LOCK_TRIES = 20,
    LOCK_PAUSE = 100 * 1000, /* in microseconds */
};

/* The pending changes of one kind and path. */
struct group {
    struct import *import;
    enum change_kind kind;
    const char *path;
    const char *file; /* the path with its prefix */
    struct git git;
    struct values present;
    struct change **members; /* those to be written */
    size_t count;
    struct arena arena;
};

static struct slice source_of(const struct group *group, const struct change *change)
{
    return group->import->is_backwards ? change->after.value : change->before.value;
}

static struct slice target_of(const struct group *group, const struct change *change)
{
    return group->import->is_backwards ? change->before.value : change->after.value;
}

/* An editor or a shell prompt often has the index locked for a moment. */
static bool run(const struct group *group, const char *const *words, struct slice input,
                struct error *error)
{
    for (int tries = 1; !git_run(&group->git, words, input, NULL, error); tries++) {
        if (tries == LOCK_TRIES || !strstr(error->message, "File exists"))
            return false;
        usleep(LOCK_PAUSE);
    }
    return true;
}

static bool run_batch(const struct group *group, const char *const *words,
                      const struct buffer *input, struct error *error)
{
    return !buffer_length(input) || run(group, words, buffer_slice(input), error);
}

static bool update_refs(const struct group *group, struct buffer *commands, struct error *error)
{
    return run_batch(group,
                     GIT_WORDS("update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "--create-reflog",
                               "-z", "--stdin"),
                     commands, error);
}

/* git checks the old value again, under its lock. */
static void put_ref_command(struct buffer *commands, const char *name, struct slice from,
                            struct slice to)
{
    const char *verb = !to.length ? "delete" : from.length ? "update" : "create";
    buffer_printf(commands, "%s %s%c", verb, name, '\0');
    if (to.length)
        buffer_printf(commands, "%.*s%c", SLICE_PRINT(to), '\0');
    if (from.length)
        buffer_printf(commands, "%s%c", is_object_id(from) ? from.data : "", '\0');
}

/* Deleting `a` must come before making `a/b`, and HEAD cannot move together with its branch. */
static bool write_refs(struct group *group, struct error *error)
{
    struct buffer batches[3] = {{0}};
    for (size_t i = 0; i < group->count; i++) {
        const struct change *change = group->members[i];
        struct slice to = target_of(group, change);
        size_t batch = strcmp(change->name, "HEAD") == 0 ? 2 : to.length > 0;
        if (!symbolic_target(to).length)
            put_ref_command(&batches[batch], change->name, source_of(group, change), to);
    }
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        ok = ok && update_refs(group, &batches[i], error);
        buffer_free(&batches[i]);
    }
    for (size_t i = 0; ok && i < group->count; i++) {
        const struct change *change = group->members[i];
        struct slice target = symbolic_target(target_of(group, change));
        if (target.length)
            ok = run(
                group,
                GIT_WORDS("symbolic-ref", "-m", SWITCH_MESSAGE, "--", change->name, target.data),
                (struct slice){0}, error);
    }
    return ok;
}

static bool drop_stash(struct group *group, const char *id, struct error *error)
{
    SCOPED(buffer_free) struct buffer ids = {0};
    bool ok = git_run(&group->git, GIT_WORDS("stash", "list", "--format=%H"), (struct slice){0},
                      &ids, error);
    struct slice rest = buffer_slice(&ids);
    struct slice line = {0};
    size_t position = 0;
    while (slice_next(&rest, '\n', &line) && !slice_is(line, id))
        position++;
    return ok &&
           (!slice_is(line, id) ||
            run(group,
                GIT_WORDS("stash", "drop", arena_format(&group->arena, "stash@{%zu}", position)),
                (struct slice){0}, error));
}

static bool write_stashes(struct group *group, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < group->count; i++) {
        const struct change *change = group->members[i];
        struct slice message = target_of(group, change);
        ok = message.length
                 ? run(group, GIT_WORDS("stash", "store", "-m", message.data, change->name),
                       (struct slice){0}, error)
                 : drop_stash(group, change->name, error);
    }
    return ok;
}

/* git builds each entry anew, so it refuses paths such as .git/config and caches no status. */
static bool write_index(struct group *group, struct error *error)
{
    SCOPED(buffer_free) struct buffer removals = {0};
    SCOPED(buffer_free) struct buffer entries = {0};
    SCOPED(buffer_free) struct buffer skipped = {0};
    for (size_t i = 0; i < group->count; i++) {
        const struct change *change = group->members[i];
        struct slice old = slice_drop(source_of(group, change), strlen("H 100644 "));
        if (old.length)
            buffer_printf(&removals, "0 %.*s\t%s%c", (int)slice_find(old, ' '), old.data,
                          change->name, '\0');
        struct slice rest = target_of(group, change);
        for (struct slice line; slice_next(&rest, '\n', &line);) {
            bool is_skipped = slice_has(slice_take(line, 1), 'S');
            buffer_printf(&entries, "%.*s\t%s%c", SLICE_PRINT(slice_drop(line, 2)), change->name,
                          '\0');
            if (is_skipped)
                buffer_printf(&skipped, "%s%c", change->name, '\0');
        }
    }
    buffer_append(&removals, buffer_slice(&entries));
    return run_batch(group, GIT_WORDS("update-index", "-z", "--index-info"), &removals, error) &&
           run_batch(group, GIT_WORDS("update-index", "-z", "--skip-worktree", "--stdin"), &skipped,
                     error);
}

static bool write_settings(struct group *group, struct error *error)
{
    struct slice none = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < group->count; i++) {
        const char *key = group->members[i]->name;
        struct slice rest = target_of(group, group->members[i]);
        if (!rest.length)
            ok = run(group, GIT_WORDS("config", "--file", group->file, "--unset-all", "--", key),
                     none, error);
        const char *verb = "--replace-all";
        for (struct slice value; ok && slice_next(&rest, '\0', &value); verb = "--add")
            ok = run(group, GIT_WORDS("config", "--file", group->file, verb, "--", key, value.data),
                     none, error);
    }
    return ok;
}

static bool record(const struct group *group, const struct change *change, struct error *error)
{
    struct changes *checkpoint = group->import->checkpoint;
    struct change copy = *change;
    copy.reason = NULL;
    const struct change *earlier = checkpoint ? changes_find(checkpoint, change) : NULL;
    if (earlier && slice_equal(earlier->after.value, change->before.value))
        copy.before = earlier->before;
    return !checkpoint || changes_put(checkpoint, &copy, error);
}

/* A branch's reflog goes with it, and git would collect commits that nothing else leads to. */
static bool keep_deleted(struct group *group, struct error *error)
{
    SCOPED(buffer_free) struct buffer ids = {0};
    for (size_t i = 0; i < group->count; i++) {
        const struct change *change = group->members[i];
        bool is_gone = !change->after.value.length || strncmp(change->name, "refs/tags/", 10) == 0;
        if (is_gone && group->kind == CHANGE_STASH)
            buffer_printf(&ids, "%s\n", change->name);
        else if (is_gone && is_object_id(change->before.value) &&
                 strncmp(change->name, "refs/remotes/", 13) != 0)
            buffer_printf(&ids, "%s\n", change->before.value.data);
    }
    SCOPED(buffer_free) struct buffer lost = {0};
    SCOPED(buffer_free) struct buffer commands = {0};
    SCOPED(values_free) struct values refs = {0};
    struct change change = {.kind = CHANGE_REF, .path = group->path, .name = DELETED_REF};
    bool ok = !buffer_length(&ids) ||
              git_run(&group->git, GIT_WORDS("rev-list", "--stdin", "--not", "--all"),
                      buffer_slice(&ids), &lost, error);
    for (struct slice rest = buffer_slice(&ids), id; ok && slice_next(&rest, '\n', &id);) {
        size_t at = slice_search(buffer_slice(&lost), id);
        if (at == buffer_length(&lost))
            continue;
        buffer_printf(&commands, "start%cupdate " DELETED_REF "%c%.*s%c%ccommit%c", '\0', '\0',
                      SLICE_PRINT(id), '\0', '\0', '\0');
        change.after.value = id;
    }
    if (ok && change.after.value.length) {
        ok = values_read(CHANGE_REF, group->file, &refs, error) &&
             update_refs(group, &commands, error);
        change.before.value = values_get(&refs, DELETED_REF);
        ok = ok && record(group, &change, error);
    }
    return ok;
}

const char *second_ref_name(const struct change *change, struct arena *arena)
{
    bool is_head = strcmp(change->name, "HEAD") == 0;
    return arena_format(arena, "%s-keyhole-%.*s", is_head ? "refs/heads/detached" : change->name,
                        SHORT_ID, change->after.value.data);
}

/* The new change is pending, and comes later in the same set. */
static bool keep_both(struct group *group, const struct change *change, struct error *error)
{
    if (strncmp(change->name, "refs/remotes/", 13) == 0)
        return true;
    if (!is_object_id(change->after.value)) {
        words_add_format(group->import->notes,
                         "%s has changed on the host or is in use there, and stays as it is",
                         change->name);
        return true;
    }
    struct change second = {.kind = CHANGE_REF, .path = change->path, .after = change->after};
    second.name = second_ref_name(change, &group->arena);
    words_add_format(group->import->notes,
                     "%s has moved on the host or is in use there, so both are kept: the command's "
                     "commits are on %s",
                     change->name, second.name);
    if (!changes_put(group->import->changes, &second, error))
        return false;
    changes_find(group->import->changes, &second)->outcome = OUTCOME_PENDING;
    return true;
}

static bool is_member(const struct group *group, const struct change *change)
{
    return change->outcome == OUTCOME_PENDING && change->kind == group->kind &&
           strcmp(change->path, group->path) == 0;
}

static bool choose_members(struct group *group, struct error *error)
{
    struct import *import = group->import;
    size_t overtaken = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < import->changes->count; i++) {
        struct change *change = import->changes->items[i];
        if (!is_member(group, change))
            continue;
        struct slice present = values_get(&group->present, change->name);
        if (slice_equal(present, target_of(group, change))) {
            /* A run that was killed may have got this far without saying so in its checkpoint. */
            change->outcome = OUTCOME_NOT_NEEDED;
            ok = record(group, change, error);
        } else if (slice_equal(present, source_of(group, change))) {
            group->members[group->count++] = change;
        } else if (import->is_backwards || group->kind == CHANGE_SETTING) {
            change->outcome = OUTCOME_CONFLICT;
        } else {
            change->outcome = OUTCOME_NOT_NEEDED;
            overtaken += group->kind == CHANGE_INDEX;
            ok = (group->kind != CHANGE_REF || keep_both(group, change, error)) &&
                 changes_drop(import->changes, change, error);
        }
    }
    if (overtaken)
        words_add_format(import->notes,
                         "you and the command both staged %zu file%s; the index has yours",
                         overtaken, overtaken == 1 ? "" : "s");
    return ok;
}

static bool write_group(struct group *group, struct error *error)
{
    static bool (*const writers[CHANGE_KIND_COUNT])(struct group *, struct error *) = {
        [CHANGE_REF] = write_refs,
        [CHANGE_STASH] = write_stashes,
        [CHANGE_INDEX] = write_index,
        [CHANGE_SETTING] = write_settings,
    };
    if (path_find_folder(&group->import->broken, group->path))
        return error_set(error, "an earlier change to that repository failed");
    bool ok = values_read(group->kind, group->file, &group->present, error) &&
              choose_members(group, error) && writers[group->kind](group, error);
    for (size_t i = 0; ok && i < group->count; i++) {
        ok = record(group, group->members[i], error);
        group->members[i]->outcome = OUTCOME_DONE;
    }
    bool may_lose = group->kind == CHANGE_REF || group->kind == CHANGE_STASH;
    return ok && (!may_lose || !group->import->checkpoint || keep_deleted(group, error));
}

static void import_group(struct import *import, const struct change *first)
{
    struct changes *changes = import->changes;
    struct group group = {import, first->kind, first->path, .count = 0};
    group.file = arena_format(&group.arena, "%s%s", import->prefix, group.path);
    group.git = git_for(group.kind, group.file, &group.arena);
    group.git.is_writable = true;
    /* Each may add one more. */
    group.members = arena_array(&group.arena, 2 * changes->count, sizeof(void *));
    struct error error;
    if (!write_group(&group, &error)) {
        for (size_t i = 0; i < changes->count; i++) {
            if (is_member(&group, changes->items[i]))
                change_fail(changes, changes->items[i], &error);
        }
        if (group.kind == CHANGE_REF)
            WORDS_ADD(&import->broken, group.path);
    }
    values_free(&group.present);
    arena_free(&group.arena);
}

static bool is_overtaken(const struct changes *changes, const char *folder, const char *name,
                         const struct values *refs)
{
    const struct change *change =
        changes_find(changes, &(struct change){.kind = CHANGE_REF, .path = folder, .name = name});
    struct slice present = values_get(refs, name);
    return change && !slice_equal(present, change->after.value) &&
           !slice_equal(present, change->before.value);
}

/* Where the user has committed or switched branches since, HEAD, its branch and the index stay. */
static void spare_worktree(struct changes *changes, const char *folder)
{
    SCOPED(values_free) struct values refs = {0};
    struct error ignored;
    bool is_read = values_read(CHANGE_REF, folder, &refs, &ignored);
    const char *common = git_common_folder(folder, &refs.arena);
    const char *branch = arena_copy(&refs.arena, symbolic_target(values_get(&refs, "HEAD"))).data;
    bool is_users = is_read && (is_overtaken(changes, folder, "HEAD", &refs) ||
                                is_overtaken(changes, common, branch, &refs));
    for (size_t i = 0; is_users && i < changes->count; i++) {
        struct change *change = changes->items[i];
        bool is_here = strcmp(change->path, folder) == 0;
        if (change->outcome != OUTCOME_PENDING)
            continue;
        if (change->kind == CHANGE_INDEX && is_here)
            change->outcome = OUTCOME_UNSELECTED;
        else if (change->kind == CHANGE_REF &&
                 ((is_here && strcmp(change->name, "HEAD") == 0) ||
                  (strcmp(change->path, common) == 0 && strcmp(change->name, branch) == 0)))
            change->outcome = OUTCOME_CONFLICT;
    }
}

static void spare_worktrees(struct changes *changes)
{
    SCOPED(words_free) struct words folders = {0};
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (change->outcome == OUTCOME_PENDING &&
            (change->kind == CHANGE_REF || change->kind == CHANGE_INDEX) &&
            !words_have(&folders, change->path))
            WORDS_ADD(&folders, change->path);
    }
    for (size_t i = 0; i < folders.count; i++)
        spare_worktree(changes, folders.items[i]);
}

void git_import(struct import *import)
{
    if (import->is_backwards)
        spare_worktrees(import->changes);
    for (enum change_kind kind = CHANGE_REF; kind < CHANGE_KIND_COUNT; kind++) {
        for (size_t i = 0; i < import->changes->count; i++) {
            const struct change *change = import->changes->items[i];
            if (change->kind == kind && change->outcome == OUTCOME_PENDING)
                import_group(import, change);
        }
    }
}

bool git_is_empty(const char *folder)
{
    struct git git = {folder, false};
    SCOPED(buffer_free) struct buffer output = {0};
    struct error ignored;
    struct slice none = {0};
    return git_run(&git, GIT_WORDS("for-each-ref", "--count=1"), none, &output, &ignored) &&
           git_run(&git, GIT_WORDS("rev-list", "-1", "--all"), none, &output, &ignored) &&
           git_run(&git, GIT_WORDS("ls-files"), none, &output, &ignored) && !buffer_length(&output);
}
