#include "sandbox/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    LINK_LIMIT = 40, /* the kernel's: path_resolution(7) */
};

bool path_is_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

int path_resolve(const char *path, char **canonical)
{
    *canonical = NULL;
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return -1;

    char name[PATH_MAX + 1] = {0};
    bool has_name = readlink(descriptor_path(descriptor).text, name, PATH_MAX) > 0;
    /*
     * The kernel's name has no links. But a pipe has no path, and a removed file has a false one.
     */
    struct stat status;
    errno = has_name ? ENOENT : errno;
    if (name[0] == '/' && lstat(name, &status) == 0)
        *canonical = copy_string(name);
    else
        descriptor_close(&descriptor);
    return descriptor;
}

int path_open(int root, const char *path, int flags)
{
    REQUIRE(path[0] == '/');
    struct open_how how = {
        .flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0600 : 0,
        .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH,
    };
    return (int)syscall(SYS_openat2, root, path[1] ? path + 1 : ".", &how, sizeof how);
}

bool is_absence(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP;
}

bool path_is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return format_string("%.*s", slash > path ? (int)(slash - path) : 1, path);
}

const char *path_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

const char *path_find_folder(const struct words *folders, const char *path)
{
    const char *found = NULL;
    for (size_t i = 0; i < folders->count; i++) {
        const char *folder = folders->items[i];
        if (path_is_within(path, folder) && (!found || strlen(folder) > strlen(found)))
            found = folder;
    }
    return found;
}

char *path_in_state(const char *state_folder, const char *kind, const char *working_folder)
{
    uint8_t digest[crypto_generichash_BYTES_MIN];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)working_folder,
                       strlen(working_folder), NULL, 0);
    SCOPED(buffer_free) struct buffer name = {0};
    encode_hex(&name, slice_bytes(digest, sizeof digest));
    return format_string("%s/%s/%s", state_folder, kind, buffer_string(&name));
}

char *path_normalize(const char *path)
{
    char *normal = allocate(strlen(path) + 2);
    size_t length = 0;
    for (struct slice rest = slice_of(path), name; slice_next(&rest, '/', &name);) {
        if (slice_is(name, "..")) {
            while (length && normal[--length] != '/')
                continue;
        } else if (name.length && !slice_is(name, ".")) {
            normal[length++] = '/';
            memcpy(normal + length, name.data, name.length);
            length += name.length;
        }
    }
    normal[0] = '/';
    normal[length ? length : 1] = '\0';
    return normal;
}

char *path_find_mount(const char *folder)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *found = NULL;
    for (const struct mntent *mount; mounts && !found && (mount = getmntent(mounts));) {
        if (path_is_within(mount->mnt_dir, folder) && strcmp(mount->mnt_dir, folder) != 0)
            found = copy_string(mount->mnt_dir);
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

struct trace {
    struct words *steps;
    char *place; /* canonical */
    unsigned links;
};

static void move_to(struct trace *trace, char *place)
{
    free(trace->place);
    trace->place = place;
}

/* NOLINTBEGIN(misc-no-recursion): LINK_LIMIT bounds the depth. */
static bool follow(struct trace *trace, const char *path);

static bool look_up(struct trace *trace, struct slice name)
{
    char *step = format_string("%s/%.*s", trace->place[1] ? trace->place : "", SLICE_PRINT(name));
    WORDS_ADD(trace->steps, step);
    char destination[PATH_MAX] = {0};
    if (readlink(step, destination, sizeof destination - 1) < 0) {
        /* What is closed to us is closed to the sandbox, which has our uid. */
        bool ok = errno == EINVAL || errno == ENOENT || errno == ENOTDIR || errno == EACCES;
        move_to(trace, step);
        return ok;
    }
    free(step);
    errno = ELOOP;
    return ++trace->links <= LINK_LIMIT && follow(trace, destination);
}

static bool follow(struct trace *trace, const char *path)
{
    if (path[0] == '/')
        move_to(trace, copy_string("/"));
    struct slice rest = slice_of(path);
    struct slice name;
    while (slice_next(&rest, '/', &name)) {
        if (slice_is(name, ".."))
            move_to(trace, path_parent(trace->place));
        else if (name.length && !slice_is(name, ".") && !look_up(trace, name))
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */

bool path_trace(const char *path, struct words *steps, struct error *error)
{
    struct trace trace = {.steps = steps, .place = copy_string("/")};
    SCOPED_STRING start = path[0] == '/' ? copy_string("/") : getcwd(NULL, 0);
    bool ok = (start && follow(&trace, start) && follow(&trace, path)) ||
              error_system(error, "cannot follow %s", path);
    if (!steps->count || strcmp(path_end(steps), trace.place) != 0)
        WORDS_ADD(steps, trace.place);
    free(trace.place);
    return ok;
}
