/* The refs, stashes, index entries and settings that differ between the base and their copy. */
#include <fnmatch.h>
#include <limits.h>

#include "lib/base/file.h"
#include "sandbox/workspace/git/copy.h"
#include "sandbox/workspace/git/export.h"
#include "sandbox/workspace/git/settings.h"

enum {
    /* For the changes that each take a call of git. */
    SINGLE_CHANGE_LIMIT = 100,
};

/* Refs elsewhere can change what git shows, as refs/replace does. */
#define ORDINARY_REFS "refs/@(heads|tags|remotes|notes)/*"

struct comparison {
    struct export *export;
    struct change model; /* the kind and path */
    struct values base;
    struct values theirs;
    /* Says whether a change is wanted, and may alter it. */
    bool (*judge)(struct comparison *comparison, struct change *change);
    size_t single_count;

    bool wants_head;
    bool wants_refs;
    bool is_sparse;
    struct words busy;    /* branches that are checked out where the command could not see */
    struct words current; /* those that are checked out where it could */
    struct values host;   /* settings */
};

static bool read_both(struct comparison *comparison, const char *file, const char *their_file,
                      struct error *error)
{
    struct export *export = comparison->export;
    enum change_kind kind = comparison->model.kind;
    comparison->model.path = arena_format(&export->arena, "%s%s", export->folder, file);
    return values_read(kind, export_path(export, EXPORT_BASE, file), &comparison->base, error) &&
           values_read(kind, export_path(export, EXPORT_THEIRS, their_file), &comparison->theirs,
                       error);
}

static bool offer(struct comparison *comparison, const char *name, struct error *error)
{
    struct change change = comparison->model;
    change.name = name;
    change.before.value = values_get(&comparison->base, name);
    change.after.value = values_get(&comparison->theirs, name);
    if (change_is_void(&change) || !comparison->judge(comparison, &change))
        return true;
    if (comparison->single_count > SINGLE_CHANGE_LIMIT)
        return error_set(error, "it has over %d changes of one kind", SINGLE_CHANGE_LIMIT);
    return changes_put(comparison->export->result->changes, &change, error);
}

static bool compare(struct comparison *comparison, struct error *error)
{
    bool ok = true;
    for (const struct value *each = comparison->theirs.first; ok && each; each = each->next)
        ok = offer(comparison, each->name, error);
    for (const struct value *each = comparison->base.first; ok && each; each = each->next)
        ok = values_get(&comparison->theirs, each->name).length ||
             offer(comparison, each->name, error);
    return ok;
}

static bool end(struct comparison *comparison, bool ok)
{
    values_free(&comparison->base);
    values_free(&comparison->theirs);
    values_free(&comparison->host);
    words_free(&comparison->busy);
    words_free(&comparison->current);
    return ok;
}

static bool is_ordinary_ref(const char *name)
{
    return fnmatch(ORDINARY_REFS, name, FNM_EXTMATCH) == 0;
}

static bool judge_ref(struct comparison *comparison, struct change *change)
{
    struct slice value = change->after.value;
    struct slice target = symbolic_target(value);
    bool is_head = strcmp(change->name, "HEAD") == 0;
    if (is_head ? !comparison->wants_head
                : !comparison->wants_refs || strncmp(change->name, "refs/", 5) != 0)
        return false;
    if (value.length ? !target.length && !is_object_id(value)
                     : words_have(&comparison->current, change->name))
        return false;
    comparison->single_count += target.length > 0;
    if ((!is_head && !is_ordinary_ref(change->name)) ||
        (target.length && !is_ordinary_ref(target.data)))
        change->reason = "it is no branch, tag or note";
    /* No ref has this value, so the host's counts as having moved, and both are kept. */
    if (words_have(&comparison->busy, change->name))
        change->before.value = SLICE("in use");
    return true;
}

static void add_branch_of(const char *folder, struct words *branches)
{
    SCOPED(values_free) struct values refs = {0};
    struct error ignored;
    if (values_read(CHANGE_REF, folder, &refs, &ignored))
        words_add(branches, symbolic_target(values_get(&refs, "HEAD")));
}

/*
 * Whether the user has switched branches during the run. The command then saw the other branch's
 * files under its old HEAD, so its commits may have both, and its index belongs to neither.
 */
static bool has_user_switched(struct export *export, const char *part)
{
    const char *head = arena_format(&export->arena, "%s%s/HEAD", export->folder, part);
    SCOPED(buffer_free) struct buffer first = {0};
    SCOPED(buffer_free) struct buffer now = {0};
    SCOPED(buffer_free) struct buffer theirs = {0};
    struct error absent;
    return !plan_item(export->plan, PLAN_REVIEW) &&
           tree_read(export->plan->run, PATH(FIRST_HEADS_FOLDER "%s", head), PATH_MAX, &first,
                     &absent) &&
           tree_read(export->plan->host, head, PATH_MAX, &now, &absent) &&
           !slice_equal(buffer_slice(&first), buffer_slice(&now)) &&
           /* If the command is there too, an earlier try at finishing the run may have done it. */
           tree_read(export->plan->run, PATH(EXPORT_THEIRS "%s/HEAD", part), PATH_MAX, &theirs,
                     &absent) &&
           !slice_equal(buffer_slice(&theirs), buffer_slice(&now));
}

static void find_checked_out(struct comparison *comparison, const struct words *parts, bool is_bare)
{
    struct export *export = comparison->export;
    SCOPED(words_free) struct words folders = {0};
    if (!is_bare && tree_type(export->plan->host, export->folder))
        WORDS_ADD(&folders, export->folder);
    tree_list(export->plan->host, PATH("%s/worktrees", export->folder), &folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (!words_have(parts, folders.items[i] + strlen(export->folder)))
            add_branch_of(folders.items[i], &comparison->busy);
    }
    for (size_t i = 0; i < parts->count; i++) {
        if (has_user_switched(export, parts->items[i]))
            add_branch_of(export_path(export, EXPORT_BASE, parts->items[i]), &comparison->busy);
        if (*parts->items[i])
            add_branch_of(export_path(export, EXPORT_THEIRS, parts->items[i]),
                          &comparison->current);
        else
            words_add(&comparison->current,
                      symbolic_target(values_get(&comparison->theirs, "HEAD")));
    }
}

static void list_tips(const struct values *refs, const char *pattern, const char *prefix,
                      struct buffer *lines)
{
    for (const struct value *each = refs->first; each; each = each->next) {
        if (is_object_id(each->text) && fnmatch(pattern, each->name, FNM_EXTMATCH) == 0)
            buffer_printf(lines, "%s%.*s\n", prefix, SLICE_PRINT(each->text));
    }
}

static void count_commits(struct export *export, struct buffer *heads)
{
    struct git git = {export_path(export, EXPORT_THEIRS, ""), false};
    SCOPED(buffer_free) struct buffer output = {0};
    struct error ignored;
    uint64_t count = 0;
    buffer_append(heads, buffer_slice(&export->tips));
    if (git_run(&git, GIT_WORDS("rev-list", "--count", "--stdin"), buffer_slice(heads), &output,
                &ignored) &&
        slice_to_number(slice_take(buffer_slice(&output), buffer_length(&output) - 1), UINT32_MAX,
                        &count))
        export->result->commit_count += count;
}

static bool export_refs(struct export *export, const struct words *parts, const char *part,
                        bool is_bare, struct buffer *heads, struct error *error)
{
    struct comparison comparison = {export, {.kind = CHANGE_REF}, .judge = judge_ref};
    comparison.wants_head = words_have(parts, part);
    comparison.wants_refs = !*part;
    bool ok = read_both(&comparison, part, part, error);
    if (ok && comparison.wants_refs)
        find_checked_out(&comparison, parts, is_bare);
    list_tips(&comparison.base, *part ? "HEAD" : "*", "^", &export->tips);
    list_tips(&comparison.theirs, *part ? "HEAD" : "@(HEAD|refs/heads/*)", "", heads);
    return end(&comparison, ok && compare(&comparison, error));
}

static bool judge_stash(struct comparison *comparison, struct change *change)
{
    comparison->single_count++;
    return is_object_id(slice_of(change->name)) &&
           !(change->before.value.length && change->after.value.length);
}

/* The skip-worktree flag hides a file from `git status`, so only a sparse checkout may set it. */
static bool judge_index(struct comparison *comparison, struct change *change)
{
    struct slice *after = &change->after.value;
    if (!comparison->is_sparse && slice_starts_with(*after, SLICE("S")) &&
        !slice_starts_with(change->before.value, SLICE("S")))
        *after = slice_of(arena_format(&comparison->export->arena, "H%s", after->data + 1));
    return !change_is_void(change);
}

static bool has_file(struct export *export, const char *part, const char *name)
{
    return tree_type(export->plan->run, PATH(EXPORT_THEIRS "%s/%s", part, name)) == S_IFREG;
}

static bool export_index(struct export *export, const char *part, struct error *error)
{
    const char *index = arena_format(&export->arena, "%s%s/index", export->folder, part);
    if (tree_type(export->plan->upper, index) != S_IFREG || has_user_switched(export, part))
        return true;
    struct comparison comparison = {export, {.kind = CHANGE_INDEX}, .judge = judge_index};
    comparison.is_sparse = has_file(export, part, "info/sparse-checkout");
    return end(&comparison,
               read_both(&comparison, part, part, error) && compare(&comparison, error));
}

static bool read_layout(struct export *export, bool *is_bare, struct error *error)
{
    SCOPED(values_free) struct values settings = {0};
    bool ok =
        values_read(CHANGE_SETTING, export_path(export, EXPORT_BASE, "/config"), &settings, error);
    *is_bare = slice_equal(values_get(&settings, "core.bare"), SLICE("true\0"));
    for (const struct value *each = settings.first; each; each = each->next)
        export->is_partial |=
            fnmatch("@(remote.*.promisor|extensions.partialclone)", each->name, FNM_EXTMATCH) == 0;
    return ok;
}

bool export_values(struct export *export, const struct words *parts, struct error *error)
{
    bool is_bare = false;
    SCOPED(buffer_free) struct buffer heads = {0};
    struct comparison stashes = {export, {.kind = CHANGE_STASH}, .judge = judge_stash};
    size_t first_change = export->result->changes->count;
    bool ok = read_layout(export, &is_bare, error) &&
              export_refs(export, parts, "", is_bare, &heads, error);
    for (size_t i = 0; ok && i < parts->count; i++) {
        const char *part = parts->items[i];
        ok = !*part || export_refs(export, parts, part, is_bare, &heads, error);
    }
    if (ok && !export->is_new && export->result->changes->count > first_change)
        count_commits(export, &heads);
    for (size_t i = 0; ok && i < parts->count; i++)
        ok = export_index(export, parts->items[i], error);
    return end(&stashes, ok && read_both(&stashes, "", "", error) && compare(&stashes, error));
}

static bool judge_setting(struct comparison *comparison, struct change *change)
{
    if (setting_is_structural(change->name))
        return false;
    for (size_t i = 0; i < size_max(1, change->after.value.length); i++)
        comparison->single_count += !i || !change->after.value.data[i - 1];
    if (!setting_is_harmless(change, &comparison->host))
        change->reason = "it can make git run a program or talk to a server";
    return true;
}

bool export_settings(struct export *export, const char *file, const char *their_file,
                     struct error *error)
{
    const char *written = arena_format(&export->arena, "%s%s", export->folder, file);
    if (!tree_type(export->plan->upper, written))
        return true;
    struct comparison comparison = {export, {.kind = CHANGE_SETTING}, .judge = judge_setting};
    const char *host_file = arena_format(&export->arena, "%s/config", export->folder);
    return end(&comparison, values_read(CHANGE_SETTING, host_file, &comparison.host, error) &&
                                read_both(&comparison, file, their_file, error) &&
                                compare(&comparison, error));
}
