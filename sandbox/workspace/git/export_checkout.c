/*
 * Holding a file is not enough once HEAD or the index has it: git reads attributes from the index,
 * and `git stash` or `git checkout .` writes the file out. So an index entry for a file that git
 * acts on is held too, and so is a move of HEAD or its branch to a commit that changes one. The
 * same goes for an entry that would take the place of a key file.
 */

#include "sandbox/files/path.h"
#include "sandbox/workspace/git/export.h"
#include "sandbox/workspace/git/import.h"
#include "sandbox/workspace/git/tracked.h"
#include "sandbox/workspace/rules.h"

#define REASON "git would write a held file or replace a key file"

enum {
    ATTRIBUTES_LIMIT = 50, /* each takes a call of git, and any more count as harmful */
};

struct checkout {
    struct export *export;
    const char *folder; /* the git folder with HEAD and the index */
    const char *tree;
    struct git git; /* the base, which has all the objects by now */
    struct values host;
    size_t attributes_read;
};

static bool names_driver(struct checkout *checkout, struct slice id)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    const char *name = arena_copy(&checkout->export->arena, id).data;
    bool is_harmless =
        checkout->attributes_read++ < ATTRIBUTES_LIMIT && is_object_id(id) &&
        git_run(&checkout->git, GIT_WORDS("cat-file", "blob", name), SLICE(""), &text, &ignored) &&
        !attributes_name_driver(buffer_slice(&text));
    return !is_harmless;
}

static bool replaces_key(const struct checkout *checkout, const char *path)
{
    const struct words *guarded = checkout->export->result->guarded;
    for (size_t i = 0; i < guarded->count; i++) {
        if (path_is_within(guarded->items[i], path) || path_is_within(path, guarded->items[i]))
            return true;
    }
    return false;
}

/* As when the command commits an edit of the user's. */
static bool host_has(const struct checkout *checkout, const char *path, struct slice mode,
                     struct slice id)
{
    int host = checkout->export->plan->host;
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer found = {0};
    struct stat status;
    struct error ignored;
    if (tree_stat(host, path, &status) && S_ISREG(status.st_mode) &&
        slice_is(mode, status.st_mode & S_IXUSR ? "100755" : "100644") &&
        tree_read(host, path, KEY_FILE_LIMIT, &text, &ignored))
        blob_id(&found, buffer_slice(&text), id.length);
    return id.length && slice_equal(buffer_slice(&found), id);
}

/* `entry` is a mode, a space and an id. */
static bool is_harmful(struct checkout *checkout, struct slice name, struct slice entry,
                       bool is_new, bool minds_git)
{
    SCOPED_STRING path = format_string("%s/%.*s", checkout->tree, SLICE_PRINT(name));
    struct slice mode;
    struct slice id;
    slice_cut(entry, ' ', &mode, &id);
    id = slice_before(id, ' ');
    return (is_new && replaces_key(checkout, path)) ||
           (minds_git &&
            (rules_git_acts_on(checkout->export->plan, path, slice_is(mode, "120000")) ||
             (is_attributes_file(path) && names_driver(checkout, id))) &&
            !host_has(checkout, path, mode, id));
}

static struct change *find_change(const struct checkout *checkout, const char *folder,
                                  const char *name)
{
    const struct change like = {.kind = CHANGE_REF, .path = folder, .name = name};
    return changes_find(checkout->export->result->changes, &like);
}

/* The commit that a value of HEAD stands for, now or once the changes are made. */
static struct slice resolve(const struct checkout *checkout, struct slice head, bool is_afterwards)
{
    const char *branch = symbolic_target(head).data;
    if (!branch)
        return head;
    const struct change *change = find_change(checkout, checkout->export->folder, branch);
    return change && is_afterwards ? change->after.value : values_get(&checkout->host, branch);
}

static bool is_harmful_commit(struct checkout *checkout, struct slice commit)
{
    if (!commit.length)
        return false;
    SCOPED(buffer_free) struct buffer empty = {0};
    SCOPED(buffer_free) struct buffer output = {0};
    struct error ignored;
    struct slice old = resolve(checkout, values_get(&checkout->host, "HEAD"), false);
    if (!old.length && git_run(&checkout->git, GIT_WORDS("hash-object", "-t", "tree", "--stdin"),
                               SLICE(""), &empty, &ignored))
        old = slice_take(buffer_slice(&empty), buffer_length(&empty) - 1);
    const char *from = arena_copy(&checkout->export->arena, old).data;
    bool is_found =
        !is_object_id(commit) || !git_run(&checkout->git,
                                          GIT_WORDS("diff-tree", "-r", "-z", "--no-renames",
                                                    "--diff-filter=d", from, commit.data),
                                          SLICE(""), &output, &ignored);
    /* A new clone often has files that git acts on. Its remotes and hooks are held anyway. */
    bool minds_git = is_git_folder(checkout->export->plan->host, checkout->export->folder);
    struct slice rest = buffer_slice(&output);
    for (struct slice fields, name;
         !is_found && slice_next(&rest, '\0', &fields) && slice_next(&rest, '\0', &name);) {
        /* ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS" */
        struct slice parts[5] = {{0}};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            slice_next(&fields, ' ', &parts[i]);
        SCOPED_STRING entry =
            format_string("%.*s %.*s", SLICE_PRINT(parts[1]), SLICE_PRINT(parts[3]));
        is_found = is_harmful(checkout, name, slice_of(entry), !slice_is(parts[4], "M"), minds_git);
    }
    return is_found;
}

/* The commits still arrive, on a branch that is not checked out. */
static bool hold_move(struct checkout *checkout, struct change *change, struct error *error)
{
    struct export *export = checkout->export;
    change->reason = REASON;
    if (!is_object_id(change->after.value))
        return true;
    struct change second = {.kind = CHANGE_REF, .path = export->folder, .after = change->after};
    second.name = second_ref_name(change, &export->arena);
    words_add_format(export->result->notes,
                     "the command's commits are on %s, since they change a "
                     "file that git acts on or that has keys",
                     second.name);
    return changes_put(export->result->changes, &second, error);
}

static void hold_entries(struct checkout *checkout, bool holds_all)
{
    struct changes *changes = checkout->export->result->changes;
    for (size_t i = checkout->export->first_change; i < changes->count; i++) {
        struct change *change = changes->items[i];
        if (change->kind != CHANGE_INDEX || strcmp(change->path, checkout->folder) != 0)
            continue;
        bool is_held = holds_all;
        for (struct slice rest = change->after.value, line;
             !is_held && slice_next(&rest, '\n', &line);)
            is_held = is_harmful(checkout, slice_of(change->name), slice_drop(line, 2),
                                 !change->before.value.length, true);
        change->reason = is_held ? REASON : change->reason;
    }
}

static bool check(struct checkout *checkout, struct error *error)
{
    struct slice head = values_get(&checkout->host, "HEAD");
    struct change *switched = find_change(checkout, checkout->folder, "HEAD");
    /* Where the host has no repository yet, its HEAD will be the base's or the command's. */
    if (!head.length)
        head = switched ? switched->after.value : SLICE(SYMBOLIC_PREFIX INITIAL_BRANCH);
    const char *branch = symbolic_target(head).data;
    struct change *moved = branch ? find_change(checkout, checkout->export->folder, branch) : NULL;
    bool holds_branch = moved &&
                        slice_equal(moved->before.value, values_get(&checkout->host, branch)) &&
                        is_harmful_commit(checkout, moved->after.value);
    bool holds_head =
        switched && is_harmful_commit(checkout, resolve(checkout, switched->after.value, true));
    hold_entries(checkout, holds_head || (holds_branch && !switched));
    return (!holds_branch || hold_move(checkout, moved, error)) &&
           (!holds_head || hold_move(checkout, switched, error));
}

bool export_check_checkout(struct export *export, const char *part, struct error *error)
{
    struct plan *plan = export->plan;
    struct checkout checkout = {export, arena_format(&export->arena, "%s%s", export->folder, part),
                                .git = {export_path(export, EXPORT_BASE, ""), false}};
    SCOPED_STRING parent = path_parent(checkout.folder);
    checkout.tree = strcmp(path_name(checkout.folder), ".git") == 0
                        ? parent
                        : plan_find_work_tree(plan, checkout.folder);
    bool is_on_host = is_git_folder(plan->host, export->folder);
    bool ok = !checkout.tree || plan_item(plan, PLAN_REVIEW) ||
              export->result->changes->count == export->first_change ||
              ((!is_on_host || values_read(CHANGE_REF, checkout.folder, &checkout.host, error)) &&
               check(&checkout, error));
    values_free(&checkout.host);
    return ok;
}
