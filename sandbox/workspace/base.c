/* Fills the base layer: private git folders, masked files, and then what earlier runs had held. */
#include <stdlib.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/copy.h"
#include "sandbox/workspace/git/import.h"
#include "sandbox/workspace/masks.h"
#include "sandbox/workspace/prepare.h"

struct building {
    struct plan *plan;
    const char *working_folder;
    struct records records;
    struct words trees; /* those that have a repository */
    struct buffer user; /* the user's git settings */
    bool has_user;
    struct buffer ignored;
    struct arena arena;
};

static bool hide(struct building *building, const char *path, struct error *error)
{
    return tree_put_whiteout(building->plan->base, path, building->plan->host, error) &&
           records_flag(&building->records, path, RECORD_HIDDEN, error);
}

static bool is_writable(const struct plan *plan, const char *path)
{
    return path_find_folder(&plan->lists[PLAN_WRITABLE], path);
}

static bool copy_repository(struct building *building, const struct repository *repository,
                            bool is_main, struct error *error)
{
    struct plan *plan = building->plan;
    if (!git_copy(plan, repository, is_main ? &building->user : NULL, error))
        return false;
    building->has_user |= is_main;
    const char *folder = is_main ? building->working_folder : repository->tree;
    return !folder || !is_writable(plan, folder) ||
           plan_add(plan, PLAN_WRITABLE, repository->common, error);
}

/* A git folder that cannot be copied is hidden, since its settings may hold keys. */
static bool add_tree(struct building *building, const char *tree, bool is_main, struct error *error)
{
    struct plan *plan = building->plan;
    struct repository repository;
    if (git_is_installed() && repository_find(tree, &building->arena, &repository)) {
        WORDS_ADD(&building->trees, tree);
        if (copy_repository(building, &repository, is_main, error))
            return true;
        if (plan_is_in_repository(plan, repository.common))
            return error_wrap(error, "%s", repository.worktree);
        report("the command cannot use the repository in %s: %s", tree, error->message);
        if (plan_find_layer(plan, repository.common) && !hide(building, repository.common, error))
            return false;
    }
    const char *dot_git = arena_format(&building->arena, "%s/.git", tree);
    return tree_type(plan->host, dot_git) != S_IFDIR || hide(building, dot_git, error);
}

/* It stays an ordinary folder, since projects keep such ones as test data, and rules.h holds it. */
static bool mask_bare_settings(struct building *building, const char *head, struct error *error)
{
    struct plan *plan = building->plan;
    const char *path =
        arena_format(&building->arena, "%.*sconfig", (int)(path_name(head) - head), head);
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer masked = {0};
    struct error unread;
    bool ok = true;
    if (!plan_is_in_repository(plan, path) && tree_type(plan->host, path) == S_IFREG &&
        tree_read(plan->host, path, KEY_FILE_LIMIT, &text, &unread)) {
        mask_logins(&plan->masker, path, buffer_slice(&text), &masked);
        ok = slice_equal(buffer_slice(&text), buffer_slice(&masked)) ||
             (hide(building, path, error) &&
              tree_write(plan->base, path, buffer_slice(&masked), error));
    }
    return ok;
}

static bool add_repositories(struct building *building, const struct findings *findings,
                             struct error *error)
{
    struct plan *plan = building->plan;
    bool ok = true;
    for (size_t i = 0, count = plan->lists[PLAN_PRIVATE_LAYERS].count; ok && i < count; i++) {
        const char *folder = plan->lists[PLAN_PRIVATE_LAYERS].items[i];
        ok = copy_repository(building, &(struct repository){NULL, folder, folder},
                             strcmp(folder, building->working_folder) == 0, error) ||
             error_wrap(error, "%s", folder);
    }
    const char *main = path_find_folder(&findings->trees, building->working_folder);
    for (size_t i = 0; ok && i < findings->trees.count; i++)
        ok = add_tree(building, findings->trees.items[i], findings->trees.items[i] == main, error);
    for (size_t i = 0; ok && i < findings->heads.count; i++)
        ok = mask_bare_settings(building, findings->heads.items[i], error);
    return ok;
}

/* A repository that the command does not see may still keep its hooks in a writable folder. */
static void read_surroundings(struct building *building)
{
    struct plan *plan = building->plan;
    struct error error;
    if (!building->has_user &&
        !git_read_surroundings(plan, building->working_folder, &building->user, &error))
        report("the command does not get your git settings: %s", error.message);
    const struct words *layers = &plan->lists[PLAN_LAYERS];
    for (size_t i = 0; i < layers->count; i++) {
        SCOPED_STRING parent = path_parent(layers->items[i]);
        if (!git_read_surroundings(plan, parent, NULL, &error))
            report("%s", error.message);
    }
}

static bool write_user_files(struct building *building, struct error *error)
{
    int run = building->plan->run;
    SCOPED(buffer_free) struct buffer ignored = {0};
    buffer_append(&building->user, SLICE("[core]\n\texcludesfile = " USER_IGNORE_PATH "\n"));
    bool ok = !tree_type(run, USER_IGNORE_FILE) ||
              tree_read(run, USER_IGNORE_FILE, BUFFER_LIMIT / 2, &ignored, error);
    buffer_append(&ignored, buffer_slice(&building->ignored));
    return ok && tree_write(run, USER_IGNORE_FILE, buffer_slice(&ignored), error) &&
           tree_write(run, USER_SETTINGS_FILE, buffer_slice(&building->user), error);
}

static bool copy_foreign(const struct plan *plan, const struct words *paths, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        const char *path = paths->items[i];
        SCOPED(content_close) struct content content = NO_CONTENT;
        struct error unread;
        if (content_open(plan->host, path, &content, &unread) && is_carried(&content.status) &&
            !tree_type(plan->base, path) && !plan_is_in_repository(plan, path) &&
            !masks_apply_to(plan, path))
            ok = content_place(&content, plan->base, path, plan->host, false, error);
    }
    return ok;
}

static bool add_masks(struct building *building, const struct findings *findings,
                      struct error *error)
{
    static const char *const usual_names[] = {".env", ".env.local"};
    struct plan *plan = building->plan;
    SCOPED(words_free) struct words keys = {0};
    for (size_t i = 0; i < findings->keys.count; i++) {
        if (!plan_is_in_repository(plan, findings->keys.items[i]))
            WORDS_ADD(&keys, findings->keys.items[i]);
    }
    bool ok =
        masks_place(plan, &building->records, &building->trees, &keys, &building->ignored, error);
    for (size_t i = 0; ok && i < findings->hidden.count; i++)
        ok = hide(building, findings->hidden.items[i], error);
    for (size_t i = 0; ok && i < COUNT_OF(usual_names); i++)
        ok = masks_reserve(
            plan, arena_format(&building->arena, "%s/%s", building->working_folder, usual_names[i]),
            error);
    const struct words *layers = &plan->lists[PLAN_LAYERS];
    for (size_t i = 0; ok && i < layers->count; i++) {
        SCOPED_STRING temporary = plan_temporary(plan, layers->items[i]);
        ok = tree_put_whiteout(plan->base, temporary, plan->host, error);
    }
    return ok;
}

static bool place_held(struct building *building, const struct changes *held,
                       const struct change *change, struct error *error)
{
    struct plan *plan = building->plan;
    const char *path = change->path;
    if (change->kind == CHANGE_REPOSITORY)
        return words_have(&plan->lists[PLAN_REPOSITORIES], path) ||
               (tree_make_room(plan->base, path, plan->host, error) &&
                tree_copy(held->folder, blob_path(change->after.blob).text, plan->base, path, true,
                          error) &&
                (tree_set_opaque(plan->base, path) || error_system(error, "%s", path)) &&
                plan_add(plan, PLAN_REPOSITORIES, path, error) &&
                plan_add(plan, PLAN_WORKTREES, path, error));

    SCOPED(content_close) struct content content = NO_CONTENT;
    bool is_in_git = plan_is_in_repository(plan, path);
    bool ok = side_open(held, &change->after, &content, error);
    if (ok && content.status.st_mode)
        ok = content_place(&content, plan->base, path, plan->host, true, error);
    else if (ok && is_in_git)
        tree_remove(plan->base, path);
    else if (ok && !tree_covers(plan->base, plan_find_layer(plan, path), path))
        ok = tree_put_whiteout(plan->base, path, plan->host, error);
    return ok && (is_in_git || records_flag(&building->records, path, RECORD_HELD, error));
}

static bool add_held(struct building *building, const struct storage *storage, const char *set,
                     struct error *error)
{
    struct plan *plan = building->plan;
    if (!tree_type(storage->root, PATH("/held/%s", set)))
        return true;
    struct changes held;
    bool ok = storage_open_held(storage, set, &held, error);
    size_t count = 0;
    struct change **sorted = changes_sorted(&held, &count);
    /* New repositories come first, since some of the files lie in them. */
    for (size_t i = 0; ok && i < count; i++) {
        if (sorted[i]->kind == CHANGE_REPOSITORY && plan_find_layer(plan, sorted[i]->path))
            ok = place_held(building, &held, sorted[i], error);
    }
    for (size_t i = 0; ok && i < count; i++) {
        struct change *change = sorted[i];
        if (change->kind < CHANGE_REF && plan_find_layer(plan, change->path))
            ok = change->kind == CHANGE_REPOSITORY || place_held(building, &held, change, error);
        else if (plan_is_in_repository(plan, change->path))
            change->outcome = OUTCOME_PENDING;
    }
    free(sorted);

    struct words notes = {0};
    struct import import = {&held, NULL,   arena_format(&building->arena, "%s/base", plan->folder),
                            false, &notes, {0}};
    if (ok)
        git_import(&import);
    words_report("", &notes);
    words_free(&import.broken);
    changes_close(&held);
    return ok || error_wrap(error, "cannot show the held changes; `keyhole discard` drops them");
}

bool prepare_base(struct plan *plan, const struct storage *storage, const struct findings *findings,
                  struct error *error)
{
    struct building building = {.plan = plan, .working_folder = storage->working_folder};
    const char *review = plan_item(plan, PLAN_REVIEW);
    bool ok = records_open(plan, &building.records, error) &&
              add_repositories(&building, findings, error);
    if (ok && git_is_installed())
        read_surroundings(&building);
    ok = ok && add_masks(&building, findings, error) && write_user_files(&building, error) &&
         copy_foreign(plan, &findings->foreign, error);
    SCOPED_DESCRIPTOR lock = ok ? storage_lock(storage, "/", true) : -1;
    ok = ok && add_held(&building, storage, DEFAULT_SET, error) &&
         (!review || add_held(&building, storage, review, error));
    records_close(&building.records);
    words_free(&building.trees);
    buffer_free(&building.user);
    buffer_free(&building.ignored);
    arena_free(&building.arena);
    return ok;
}
