#include "sandbox/workspace/finish.h"

#include <stdio.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/apply.h"
#include "sandbox/workspace/git/export.h"
#include "sandbox/workspace/prepare.h"
#include "sandbox/workspace/rules.h"
#include "sandbox/workspace/summary.h"

struct ending {
    const struct storage *storage;
    struct sync *sync;
    struct plan *plan;
    const char *set;
    struct changes leftovers;
    struct changes held;
    struct export_result git;
    struct words guarded;
};

bool finish_open(const struct storage *storage, struct plan *plan, struct words *notes,
                 struct sync *sync, struct error *error)
{
    *sync = (struct sync){plan, {.journal = -1}, NO_CHANGES, notes, .view = -1};
    return records_open(plan, &sync->records, error) &&
           changes_open(storage->root, PATH("/checkpoints/%s", path_name(plan->folder)), true,
                        &sync->checkpoint, error);
}

static void finish_close(struct sync *sync)
{
    changes_close(&sync->checkpoint);
    records_close(&sync->records);
    descriptor_close(&sync->view);
}

/* What was held for a repository that the host never got goes with it. */
static bool forget_removed(struct ending *ending, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; i < ending->git.removed.count; i++) {
        const char *folder = ending->git.removed.items[i];
        bool is_hosts = is_git_folder(ending->plan->host, folder);
        if (is_hosts && words_have(&ending->plan->lists[PLAN_REPOSITORIES], folder))
            words_add_format(ending->sync->notes, "kept %s, which the command deleted", folder);
        for (size_t j = 0; ok && !is_hosts && j < ending->held.count; j++) {
            struct change *change = ending->held.items[j];
            if (!change->is_dropped && path_is_within(change->path, folder))
                ok = changes_drop(&ending->held, change, error);
        }
    }
    return ok;
}

/* A new repository is held, with all its contents, if the folder that it lies in is held. */
static void list_waiting(const struct ending *ending, const struct changes *changes,
                         struct words *folders)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (change->kind != CHANGE_REPOSITORY || change->is_dropped)
            continue;
        SCOPED_STRING parent = path_parent(change->path);
        if (changes == &ending->held || (strcmp(path_name(change->path), ".git") == 0 &&
                                         (tree_type(ending->plan->host, parent) != S_IFDIR ||
                                          rules_hold(ending->plan, parent, 0, S_IFDIR))))
            WORDS_ADD(folders, change->path);
    }
}

static void send_to_host(struct ending *ending)
{
    SCOPED(words_free) struct words waiting = {0};
    list_waiting(ending, &ending->leftovers, &waiting);
    list_waiting(ending, &ending->held, &waiting);
    for (size_t i = 0; i < ending->leftovers.count; i++) {
        struct change *change = ending->leftovers.items[i];
        if (!change_is_void(change) && !change->reason[0] && !changes_find(&ending->held, change) &&
            !path_find_folder(&waiting, change->path))
            change->outcome = OUTCOME_PENDING;
    }
    apply_changes(&(struct application){
        .changes = &ending->leftovers,
        .checkpoint = &ending->sync->checkpoint,
        .host = ending->plan->host,
        .masker = &ending->plan->masker,
        .notes = ending->sync->notes,
    });
}

/* A change to what was held already goes on from where that began. */
static bool hold(struct ending *ending, struct change *change, struct error *error)
{
    struct changes *held = &ending->held;
    struct change *earlier = changes_find(held, change);
    if (change_is_void(change))
        return !earlier || changes_drop(held, earlier, error);
    if (change->outcome == OUTCOME_FAILED)
        change->reason = change->problem;
    else if (change->outcome == OUTCOME_CONFLICT)
        change->reason = "it changed on the host too";
    struct change merged = *change;
    uint64_t old_blob = earlier ? earlier->after.blob : 0;
    if (earlier)
        merged.before = earlier->before;
    change->is_dropped = earlier && change_is_void(&merged);
    if (change->is_dropped)
        return changes_drop(held, earlier, error);

    struct blob_path blob = blob_path(change->after.blob);
    const char *name = blob.text + 1;
    if (change->after.blob && renameat(ending->leftovers.folder, name, held->folder, name) < 0)
        return error_system(error, "cannot hold the change to %s", change->path);
    if (!changes_put(held, &merged, error))
        return false;
    blob_remove(held, old_blob);
    return !change->is_masked ||
           tree_write(ending->storage->root, BINDINGS_FILE, ending->plan->masker.bindings, error);
}

static bool hold_leftovers(struct ending *ending, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < ending->leftovers.count; i++) {
        struct change *change = ending->leftovers.items[i];
        change->is_dropped |=
            change->outcome == OUTCOME_DONE || change->outcome == OUTCOME_NOT_NEEDED;
        ok = change->is_dropped || hold(ending, change, error);
    }
    return ok && (changes_are_empty(&ending->leftovers) ||
                  tree_write(ending->held.folder, LAST_RUN_FILE,
                             slice_of(path_name(ending->plan->folder)), error));
}

/* A file that was changed and changed back, as by `git stash` and `git stash pop`, is no change. */
static bool tidy_checkpoint(struct ending *ending, struct error *error)
{
    struct changes *checkpoint = &ending->sync->checkpoint;
    bool ok = true;
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        struct change *change = checkpoint->items[i];
        SCOPED(content_close) struct content old = NO_CONTENT;
        struct stat now;
        struct error ignored;
        if (!change->is_dropped && change->before.blob &&
            change->before.mode == change->after.mode &&
            side_open(checkpoint, &change->before, &old, &ignored) &&
            tree_stat(ending->plan->host, change->path, &now) &&
            now.st_size == old.status.st_size && side_matches(checkpoint, &change->after, &old))
            ok = changes_drop(checkpoint, change, error);
    }
    return ok;
}

static bool has_work(const struct plan *plan, const char *layer)
{
    SCOPED(words_free) struct words paths = {0};
    tree_list_all(plan->upper, layer, &paths);
    bool is_found = false;
    for (size_t i = 0; !is_found && i < paths.count; i++)
        is_found = tree_type(plan->upper, paths.items[i]) == S_IFREG;
    return is_found;
}

static bool settle_all(struct ending *ending, struct error *error)
{
    struct plan *plan = ending->plan;
    const struct words *layers = &plan->lists[PLAN_LAYERS];
    for (size_t i = 0; i < layers->count; i++) {
        if (!tree_type(plan->host, layers->items[i]) && has_work(plan, layers->items[i]))
            return error_set(error, "%s has gone; move it back", layers->items[i]);
    }
    tree_remove(plan->run, "/leftovers");
    if (!changes_open(plan->run, "/leftovers", true, &ending->leftovers, error))
        return false;
    sync_finish(ending->sync, &ending->leftovers);
    const struct records *records = &ending->sync->records;
    for (size_t i = 0; i < records->count; i++) {
        if (records->items[i]->flags & (RECORD_MASKED | RECORD_HIDDEN))
            WORDS_ADD(&ending->guarded, records->items[i]->path);
    }
    if (git_is_installed())
        git_export(plan, &ending->git);

    SCOPED_DESCRIPTOR lock = storage_lock(ending->storage, "/", true);
    bool ok = storage_open_held(ending->storage, ending->set, &ending->held, error) &&
              forget_removed(ending, error);
    if (ok && !plan_item(plan, PLAN_REVIEW))
        send_to_host(ending);
    ok = ok && hold_leftovers(ending, error) && tidy_checkpoint(ending, error);
    storage_close_held(ending->storage, ending->set, &ending->held);
    return ok && (!ending->sync->is_incomplete || error_set(error, "some files could not be read"));
}

/* Its plan goes first, so that a run which is half removed is not taken for one that did less. */
static void remove_run(const struct storage *storage, const char *id)
{
    struct path run = path_format("/runs/%s", id);
    tree_remove(storage->root, PATH("%s/plan", run.text));
    tree_remove(storage->root, run.text);
}

bool finish_run(const struct storage *storage, struct sync *sync, struct error *error)
{
    struct plan *plan = sync->plan;
    const char *review = plan_item(plan, PLAN_REVIEW);
    struct path checkpoint =
        path_format("%s/checkpoints/%s", storage->path, path_name(plan->folder));
    struct path rescue = path_format("%s/unchecked", checkpoint.text);
    struct ending ending = {storage,
                            sync,
                            plan,
                            review ? review : DEFAULT_SET,
                            NO_CHANGES,
                            NO_CHANGES,
                            {&ending.leftovers, sync->notes, rescue.text, &ending.guarded, {0}, 0},
                            {0}};
    bool ok = settle_all(&ending, error) ||
              error_wrap(error,
                         "cannot finish the run; its work is kept in %s, and the next "
                         "keyhole command in this folder tries again",
                         plan->folder);
    summary_of_run(&(struct run_summary){storage->working_folder, &sync->checkpoint,
                                         &ending.leftovers, ending.git.commit_count, review,
                                         sync->notes});

    bool has_effect = !changes_are_empty(&sync->checkpoint) || tree_type(plan->host, rescue.text) ||
                      (!review && !changes_are_empty(&ending.leftovers));
    if (ok && !has_effect)
        tree_remove(plan->host, checkpoint.text);
    changes_close(&ending.leftovers);
    if (ok) {
        prepare_unmount(plan);
        remove_run(storage, path_name(plan->folder));
    }
    if (ok && has_effect)
        storage_prune(storage);
    words_free(&ending.guarded);
    words_free(&ending.git.removed);
    return ok;
}

static void recover(const struct storage *storage, const char *run)
{
    struct plan plan;
    struct sync sync = {.records.journal = -1, .checkpoint = NO_CHANGES, .view = -1};
    SCOPED(words_free) struct words notes = {0};
    struct error error;
    bool ok = plan_open(PATH("%s%s", storage->path, run), storage->seed, &plan, &error);
    if (ok && !plan_item(&plan, PLAN_STARTED)) {
        remove_run(storage, path_name(run));
    } else if (ok) {
        ok = finish_open(storage, &plan, &notes, &sync, &error);
        sync.is_recovering = true;
        report("finishing an earlier run, which was killed or could not finish");
        ok = ok && finish_run(storage, &sync, &error);
    }
    if (!ok)
        report("%s", error.message);
    finish_close(&sync);
    plan_close(&plan);
}

size_t finish_abandoned(const struct storage *storage)
{
    SCOPED(words_free) struct words runs = {0};
    int lock = storage_lock(storage, "/", true);
    storage_list(storage, "/runs", &runs);
    descriptor_close(&lock);
    size_t running = 0;
    for (size_t i = 0; i < runs.count; i++) {
        struct path path = path_format("%s" ALIVE_FILE, runs.items[i]);
        int alive = storage_lock(storage, path.text, false);
        bool is_running = alive < 0 && tree_type(storage->root, path.text);
        descriptor_close(&alive);
        running += is_running;
        SCOPED_DESCRIPTOR busy = is_running ? -1 : storage_lock(storage, runs.items[i], true);
        if (busy >= 0 && tree_type(storage->root, runs.items[i]))
            recover(storage, runs.items[i]);
    }
    return running;
}
