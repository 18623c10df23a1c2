#include "sandbox/files/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"

struct walker {
    walk_visitor *visit;
    void *context;
    struct error *error;
    bool has_error;
    char path[PATH_MAX];
};

/* Its owner could open it with chmod. */
static bool is_closed(int parent, const char *name)
{
    struct stat status;
    return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_uid != geteuid() &&
           faccessat(parent, name, X_OK, 0) < 0 && errno == EACCES;
}

/* NOLINTBEGIN(misc-no-recursion): the size of `path` bounds the depth. */
static bool enter(struct walker *walker, int parent, const char *name);

static bool visit_item(struct walker *walker, struct walk_item *item)
{
    if (item->type == DT_UNKNOWN) {
        struct stat status;
        if (fstatat(item->folder, item->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT || error_system(walker->error, "%s", item->path);
        item->type = (unsigned char)IFTODT(status.st_mode);
    }
    enum walk_answer answer = walker->visit(walker->context, item, walker->error);
    if (answer == WALK_ON && item->type == DT_DIR)
        return enter(walker, item->folder, item->name);
    return answer != WALK_FAILED;
}

static bool visit_entry(void *context, int folder, const struct dirent *entry)
{
    struct walker *walker = context;
    size_t length = strlen(walker->path);
    struct walk_item item = {walker->path, folder, entry->d_name, entry->d_type};
    walker->path[length] = '/';
    bool ok = length + 1 < sizeof walker->path &&
                      slice_to_string(slice_of(item.name), walker->path + length + 1,
                                      sizeof walker->path - length - 1)
                  ? visit_item(walker, &item)
                  : error_set(walker->error, "folders are nested too deeply to search under %.200s",
                              walker->path);
    walker->path[length] = '\0';
    walker->has_error = !ok;
    return ok;
}

static bool enter(struct walker *walker, int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int cause = errno;
    if (folder < 0)
        return cause == ENOENT || (cause == EACCES && is_closed(parent, name)) ||
               error_set(walker->error,
                         "cannot search %s for what the sandbox must not reach: %s; "
                         "make it readable, or move it out of what is shared",
                         walker->path, strerror(cause));
    return folder_each(folder, visit_entry, walker) ||
           (!walker->has_error && error_system(walker->error, "cannot list %s", walker->path));
}
/* NOLINTEND(misc-no-recursion) */

bool walk(int folder, const char *path, walk_visitor *visit, void *context, struct error *error)
{
    struct walker walker = {.visit = visit, .context = context, .error = error};
    REQUIRE(slice_to_string(slice_of(path), walker.path, sizeof walker.path));
    return enter(&walker, folder, ".");
}
