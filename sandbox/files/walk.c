#include "sandbox/files/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "sandbox/files/path.h"

struct walker {
    walk_visitor *visit;
    void *context;
    struct error *error;
    bool has_failed;
    struct words folders;    /* all that are to be entered, in order */
    char path[PATH_MAX + 1]; /* of the open one, with a slash; each name goes after that */
    size_t length;
};

static bool visit_entry(void *context, int folder, const struct dirent *entry)
{
    struct walker *walker = context;
    struct walk_item item = {walker->path, folder, entry->d_name, entry->d_type};
    size_t room = PATH_MAX - walker->length;
    errno = ENAMETOOLONG;
    if (!room || !slice_to_string(slice_of(item.name), walker->path + walker->length, room))
        return false;
    if (item.type == DT_UNKNOWN) {
        struct stat status;
        if (fstatat(folder, item.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT;
        item.type = (unsigned char)IFTODT(status.st_mode);
    }
    enum walk_answer answer = walker->visit(walker->context, &item, walker->error);
    if (answer == WALK_ON && item.type == DT_DIR)
        WORDS_ADD(&walker->folders, item.path);
    walker->has_failed = answer == WALK_FAILED;
    return !walker->has_failed;
}

/* Its owner could open it with chmod. */
static bool is_closed(int top, const char *path)
{
    struct stat status;
    return fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_uid != geteuid() &&
           faccessat(top, path, X_OK, 0) < 0 && errno == EACCES;
}

bool walk(int top, const char *path, walk_visitor *visit, void *context, struct error *error)
{
    struct walker walker = {.visit = visit, .context = context, .error = error};
    REQUIRE(strlen(path) < PATH_MAX);
    WORDS_ADD(&walker.folders, path);
    int cause = 0;
    for (size_t i = 0; !walker.has_failed && i < walker.folders.count; i++) {
        const char *next = walker.folders.items[i];
        const char *below = i ? next + strlen(path) : "/.";
        walker.length = (size_t)snprintf(walker.path, sizeof walker.path, "%s/", next);
        int folder = path_open(top, below, O_RDONLY | O_DIRECTORY);
        if (folder_each(folder, visit_entry, &walker) || walker.has_failed || is_absence(errno))
            continue;
        cause = errno;
        walker.has_failed = error && !(cause == EACCES && is_closed(top, below + 1));
        if (walker.has_failed)
            error_format(error,
                         "cannot search %.600s for what the sandbox must not reach: %s; "
                         "make it readable, or move it out of what is shared",
                         next, cause == ENAMETOOLONG ? "it is nested too deeply" : strerror(cause));
    }
    words_free(&walker.folders);
    errno = cause;
    return !walker.has_failed && (error || !cause);
}
