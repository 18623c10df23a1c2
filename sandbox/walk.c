#include "sandbox/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

struct walker {
    walk_visitor *visit;
    void *context;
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
static bool enter(struct walker *walker, int parent, const char *name, struct error *error);

static bool visit_entry(struct walker *walker, size_t length, int folder,
                        const struct dirent *entry, struct error *error)
{
    size_t size = strlen(entry->d_name) + 1;
    if (length + 1 + size > sizeof walker->path)
        return error_set(error, "folders are nested too deeply to search under %.200s",
                         walker->path);
    walker->path[length] = '/';
    memcpy(walker->path + length + 1, entry->d_name, size);

    struct walk_item item = {walker->path, folder, entry->d_name, entry->d_type};
    if (item.type == DT_UNKNOWN) {
        struct stat status;
        if (fstatat(folder, item.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT || error_system(error, "%s", item.path);
        item.type = (unsigned char)IFTODT(status.st_mode);
    }
    enum walk_answer answer = walker->visit(walker->context, &item, error);
    if (answer == WALK_ON && item.type == DT_DIR)
        return enter(walker, folder, item.name, error);
    return answer != WALK_FAILED;
}

static bool visit_entries(struct walker *walker, DIR *folder, struct error *error)
{
    size_t length = strlen(walker->path);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return !errno || error_system(error, "cannot list %.*s", (int)length, walker->path);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !visit_entry(walker, length, dirfd(folder), entry, error))
            return false;
    }
}

static bool enter(struct walker *walker, int parent, const char *name, struct error *error)
{
    int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder) {
        int cause = errno;
        descriptor_close(&descriptor);
        return cause == ENOENT || (cause == EACCES && is_closed(parent, name)) ||
               error_set(error,
                         "cannot search %s for what the sandbox must not reach: %s; "
                         "make it readable, or move it out of what is shared",
                         walker->path, strerror(cause));
    }
    bool ok = visit_entries(walker, folder, error);
    closedir(folder);
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

bool walk(int folder, const char *path, walk_visitor *visit, void *context, struct error *error)
{
    struct walker walker = {.visit = visit, .context = context};
    REQUIRE(slice_to_string(slice_of(path), walker.path, sizeof walker.path));
    return enter(&walker, folder, ".", error);
}
