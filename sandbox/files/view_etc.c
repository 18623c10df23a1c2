/*
 * Keeps the private files of /etc out of the view: root's uid could read them even without
 * capabilities. A folder that holds one is not mounted, but rebuilt from its public parts.
 */
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"
#include "sandbox/files/walk.h"

/* Whether the sandbox would get more from a file than any user does. */
static bool is_private(int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    if (S_ISDIR(status.st_mode))
        return (status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
    if (!S_ISREG(status.st_mode))
        return true;
    return !(status.st_mode & S_IROTH) &&
           (status.st_uid == geteuid() || faccessat(folder, name, R_OK, 0) == 0);
}

static enum walk_answer refuse_private(void *context, const struct walk_item *item,
                                       struct error *error)
{
    (void)context;
    if (item->type == DT_LNK || !is_private(item->folder, item->name))
        return WALK_ON;
    error_format(error, "%s is not world-readable", item->path);
    return WALK_FAILED;
}

static bool check_way_is_public(const char *source, struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    bool ok = path_trace(source, &steps, error);
    for (size_t i = 0; ok && i < steps.count; i++) {
        if (is_private(AT_FDCWD, steps.items[i]))
            ok = error_set(error, "%s is not world-readable", steps.items[i]);
    }
    return ok;
}

struct rebuilding {
    struct view *view;
    const struct view_entry *folder;
};

static enum walk_answer add_part(void *context, const struct walk_item *item, struct error *error)
{
    const struct rebuilding *rebuilding = context;
    struct view *view = rebuilding->view;
    struct path target = path_format("%s/%s", rebuilding->folder->target, item->name);
    bool ok = true;
    if (item->type == DT_LNK)
        view_copy_link(view, item->path, target.text);
    else if (!is_private(item->folder, item->name))
        ok = view_add_from_host(view, ENTRY_READ_ONLY, rebuilding->folder->origin, item->path,
                                target.text, error) &&
             view_keep_public(view, error);
    return ok ? WALK_AROUND : WALK_FAILED;
}

static bool rebuild_last(struct view *view, struct error *error)
{
    struct view_entry folder = view->entries[--view->count];
    view_add(view, ENTRY_SCRATCH, folder.target);
    bool ok = walk(folder.descriptor, folder.source, add_part, &(struct rebuilding){view, &folder},
                   error);
    view_entry_free(&folder);
    return ok;
}

bool view_keep_public(struct view *view, struct error *error)
{
    const struct view_entry *entry = &view->entries[view->count - 1];
    /* All of /etc is refused with a better message (exposure.h). */
    if (!path_is_within(entry->source, "/etc") || strcmp(entry->source, "/etc") == 0)
        return true;
    if (!check_way_is_public(entry->source, error))
        return error_wrap(error, "cannot share %s", entry->source);
    if (!S_ISDIR(entry->status.st_mode) ||
        walk(entry->descriptor, entry->source, refuse_private, NULL, error))
        return true;
    if (entry->kind == ENTRY_WRITABLE)
        return error_wrap(error, "%s can be shared only read-only, with --share", entry->source);
    return rebuild_last(view, error);
}
