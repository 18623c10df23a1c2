#include "sandbox/workspace/prepare.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/repository.h"
#include "sandbox/workspace/rules.h"

/*
 * With these features off, the kernel allows for changes to the lower layers. `volatile` spares
 * each run a flush of the whole file system at its end.
 */
#define MOUNT_OPTIONS "userxattr,volatile,index=off,metacopy=off,xino=off"

static bool add_folder(const struct view *view, const struct view_entry *entry, struct plan *plan,
                       struct error *error)
{
    const char *path = entry->source;
    struct stat status;
    if (!tree_stat(plan->host, path, &status) || !same_file(&status, &entry->status))
        return error_set(error, "%s changed while the sandbox was being made", path);
    bool is_writable = view_find_writer(view, path);
    bool ok = !is_writable || plan_add(plan, PLAN_WRITABLE, path, error);
    /* A read-only share inside a writable one is a mount point, which a namespace can rename. */
    if (ok && !is_writable && path_find_folder(&plan->lists[PLAN_WRITABLE], path))
        ok = rules_add_held(plan, PLAN_HELD, path, error);
    if (!ok || !S_ISDIR(status.st_mode) || path_find_folder(&plan->lists[PLAN_LAYERS], path))
        return ok;
    bool is_bare =
        is_git_folder(plan->host, path) && !tree_type_in(plan->host, slice_of(path), ".git");
    return plan_add(plan, is_bare ? PLAN_PRIVATE_LAYERS : PLAN_LAYERS, path, error);
}

static bool add_patterns(struct plan *plan, enum plan_list list, const struct words *patterns,
                         struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < patterns->count; i++)
        ok = plan_add(plan, list, patterns->items[i], error);
    return ok;
}

static bool write_plan(const struct workspace_options *options, struct plan *plan,
                       struct error *error)
{
    SCOPED(buffer_free) struct buffer bindings = {0};
    encode_base64(&bindings, options->bindings);
    bool ok = plan_add(plan, PLAN_BINDINGS, buffer_string(&bindings), error) &&
              (!options->review || plan_add(plan, PLAN_REVIEW, options->review, error)) &&
              add_patterns(plan, PLAN_HIDE, options->hide, error) &&
              add_patterns(plan, PLAN_REVEAL, options->reveal, error);
    /* The entries are in the order of mounting, so a folder comes before what lies in it. */
    const struct view *view = options->view;
    for (size_t i = 0; ok && i < view->count; i++)
        ok = !view_entry_is_chosen(&view->entries[i]) ||
             add_folder(view, &view->entries[i], plan, error);
    for (size_t i = 0; ok && i < options->own_files->count; i++)
        ok = rules_add_held(plan, PLAN_HELD, options->own_files->items[i], error);
    return ok;
}

static bool explain_mount(const char *path, struct error *error)
{
    error_format_system(error, "cannot lay an overlay over %s", path);
    SCOPED_STRING inner = path_find_mount(path);
    if (inner)
        error_format(error,
                     "cannot share %s: %s is a mount, and the kernel lays no overlay over a "
                     "folder that has one inside; unmount it, or share narrower paths",
                     path, inner);
    else
        error_format(error,
                     "%s; that needs Linux 5.11, and a state folder (KEYHOLE_STATE_DIR) on a "
                     "local file system such as ext4, XFS or btrfs",
                     error->message);
    return false;
}

/* By descriptors, so that no path needs escaping, and none shows in the sandbox's mount table. */
static bool mount_layer(const struct plan *plan, const char *path, bool has_host,
                        struct error *error)
{
    struct path point = path_format("%s%s", has_host ? VIEW_FOLDER : PRIVATE_VIEW_FOLDER, path);
    struct path work = path_format("/work%s/overlay.%s", path, path_name(plan->folder));
    bool ok = tree_make_folder(plan->base, path, plan->host, error) &&
              tree_make_folder(plan->upper, path, plan->host, error) &&
              tree_make_folder(plan->run, work.text, NO_TREE, error) &&
              tree_make_folder(plan->run, point.text, NO_TREE, error);
    int flags = O_PATH | O_DIRECTORY;
    int folders[] = {path_open(plan->base, path, flags), path_open(plan->host, path, flags),
                     path_open(plan->upper, path, flags), path_open(plan->run, work.text, flags),
                     path_open(plan->run, point.text, flags)};
    SCOPED_STRING options = format_string(
        MOUNT_OPTIONS ",lowerdir=%s%s%s,upperdir=%s,workdir=%s", descriptor_path(folders[0]).text,
        has_host ? ":" : "", has_host ? descriptor_path(folders[1]).text : "",
        descriptor_path(folders[2]).text, descriptor_path(folders[3]).text);
    ok = ok && (mount("keyhole", descriptor_path(folders[4]).text, "overlay", 0, options) == 0 ||
                explain_mount(path, error));
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        descriptor_close(&folders[i]);
    return ok;
}

static bool mount_layers(const struct plan *plan, enum plan_list list, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < plan->lists[list].count; i++)
        ok = mount_layer(plan, plan->lists[list].items[i], list == PLAN_LAYERS, error);
    return ok;
}

void prepare_unmount(const struct plan *plan)
{
    for (enum plan_list list = PLAN_LAYERS; list <= PLAN_PRIVATE_LAYERS; list++) {
        for (size_t i = plan->lists[list].count; i-- > 0;) {
            umount2(PATH("%s%s%s", plan->folder,
                         list == PLAN_LAYERS ? VIEW_FOLDER : PRIVATE_VIEW_FOLDER,
                         plan->lists[list].items[i]),
                    MNT_DETACH | UMOUNT_NOFOLLOW);
        }
    }
}

struct base_job {
    struct plan *plan;
    const struct storage *storage;
    const struct findings *findings;
};

static bool fill_base(const void *argument, struct error *error)
{
    const struct base_job *job = argument;
    return prepare_base(job->plan, job->storage, job->findings, error);
}

bool prepare(const struct workspace_options *options, const struct storage *storage,
             struct plan *plan, struct watches *watches, struct error *error)
{
    struct findings findings = {0};
    bool ok = write_plan(options, plan, error) && prepare_search(plan, watches, &findings, error) &&
              run_in_child(fill_base, &(struct base_job){plan, storage, &findings}, error) &&
              plan_reopen(plan, error) && mount_layers(plan, PLAN_LAYERS, error) &&
              mount_layers(plan, PLAN_PRIVATE_LAYERS, error) &&
              plan_add(plan, PLAN_STARTED, path_name(plan->folder), error);
    words_free(&findings.trees);
    words_free(&findings.heads);
    words_free(&findings.keys);
    words_free(&findings.hidden);
    words_free(&findings.foreign);
    return ok;
}
