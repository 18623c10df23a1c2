#include "sandbox/workspace/entries.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/copy.h"
#include "sandbox/workspace/prepare.h"
#include "sandbox/workspace/rules.h"

/* Its `source` and `status` stay the host's, by which the view is judged. */
static bool show_overlay(const struct plan *plan, struct view_entry *entry, const char *layer,
                         struct error *error)
{
    bool is_private = words_have(&plan->lists[PLAN_PRIVATE_LAYERS], layer);
    descriptor_close(&entry->descriptor);
    entry->descriptor = path_open(
        plan->run, PATH("%s%s", is_private ? PRIVATE_VIEW_FOLDER : VIEW_FOLDER, entry->source),
        O_PATH);
    struct stat status;
    return (fstat(entry->descriptor, &status) == 0 &&
            (status.st_mode & S_IFMT) == (entry->status.st_mode & S_IFMT)) ||
           error_set(error, "cannot share %s: it is hidden, or a held change has removed it",
                     entry->source);
}

/* A single file gets no overlay, so nothing that the command writes to it could be held. */
static bool check_direct(const struct plan *plan, const struct view_entry *entry,
                         struct error *error)
{
    const char *path = entry->source;
    if (entry->kind != ENTRY_WRITABLE ||
        (!plan_item(plan, PLAN_REVIEW) && !is_attributes_file(path) &&
         !rules_hold(plan, path, S_IFREG, S_IFREG)))
        return true;
    return error_set(error,
                     "changes to %s must be held, which cannot be done for a single file; "
                     "share its folder with --share-rw, or the file with --share",
                     path);
}

static bool add_git_folders(const struct plan *plan, struct view *view, struct error *error)
{
    const struct words *folders = &plan->lists[PLAN_REPOSITORIES];
    for (size_t i = 0; i < folders->count; i++) {
        const char *folder = folders->items[i];
        bool is_writable = words_have(&plan->lists[PLAN_WRITABLE], folder);
        bool is_needed = words_have(&plan->lists[PLAN_PRIVATE_LAYERS], folder) ||
                         (is_writable && !view_find_writer(view, folder));
        if (is_needed && !view_has_target(view, folder) &&
            !view_add_from_host(view, is_writable ? ENTRY_WRITABLE : ENTRY_READ_ONLY,
                                ORIGIN_REPOSITORY, folder, folder, error))
            return false;
    }
    return true;
}

/* The command's copy lists every folder that is borrowed from, so their own lists are covered. */
static bool add_objects(const struct plan *plan, struct view *view, const char *folder,
                        struct error *error)
{
    struct path list = path_format("%s/info/alternates", folder);
    struct path large = path_format("%.*slfs/objects", (int)(path_name(folder) - folder), folder);
    return view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_OBJECTS, folder,
                              PATH(HOST_OBJECTS "%s", folder), error) &&
           (tree_type(plan->host, list.text) != S_IFREG ||
            view_add_text(view, ENTRY_OVERLAY, PATH(HOST_OBJECTS "%s", list.text), SLICE(""),
                          error)) &&
           (tree_type(plan->host, large.text) != S_IFDIR ||
            view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_OBJECTS, large.text,
                               PATH(HOST_OBJECTS "%s", large.text), error));
}

static void add_file(const struct plan *plan, struct view *view, const char *file,
                     const char *target)
{
    if (!view_has_target(view, target))
        view_add(view, ENTRY_FILE, target)->descriptor = path_open(plan->run, file, O_RDONLY);
}

bool entries_replace(const struct plan *plan, struct view *view, struct error *error)
{
    bool ok = add_git_folders(plan, view, error);
    for (size_t i = 0; ok && i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        const char *layer =
            view_entry_is_chosen(entry) ? plan_find_layer(plan, entry->source) : NULL;
        if (view_entry_is_chosen(entry))
            ok = layer ? show_overlay(plan, entry, layer, error) : check_direct(plan, entry, error);
    }
    const struct words *objects = &plan->lists[PLAN_OBJECTS];
    for (size_t i = 0; ok && i < objects->count; i++)
        ok = add_objects(plan, view, objects->items[i], error);
    add_file(plan, view, USER_SETTINGS_FILE, USER_SETTINGS_PATH);
    add_file(plan, view, USER_IGNORE_FILE, USER_IGNORE_PATH);
    view_sort(view);
    return ok;
}
