#include "sandbox/workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/path.h"

#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

enum {
    /* Each level of a removal takes a descriptor. */
    REMOVAL_DEPTH = 64,
};

int tree_open_root(const char *path, struct error *error)
{
    int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        error_format_system(error, "%s", path);
    return root;
}

int tree_open(int root, const char *path, int flags)
{
    REQUIRE(path[0] == '/');
    struct open_how how = {
        .flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0600 : 0,
        .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH,
    };
    return (int)syscall(SYS_openat2, root, path[1] ? path + 1 : ".", &how, sizeof how);
}

int tree_open_parent(int root, const char *path)
{
    SCOPED_STRING parent = path_parent(path);
    return tree_open(root, parent, O_PATH | O_DIRECTORY);
}

static bool is_absence(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP;
}

bool tree_stat(int root, const char *path, struct stat *status)
{
    *status = (struct stat){0};
    SCOPED_DESCRIPTOR file = tree_open(root, path, O_PATH);
    return file < 0 ? is_absence(errno) : fstat(file, status) == 0;
}

mode_t tree_type(int root, const char *path)
{
    struct stat status;
    return tree_stat(root, path, &status) ? status.st_mode & S_IFMT : 0;
}

mode_t tree_type_in(int root, struct slice folder, const char *name)
{
    SCOPED_STRING path = format_string("%.*s/%s", SLICE_PRINT(folder), name);
    mode_t type = tree_type(root, path);
    return type == S_IFCHR ? 0 : type;
}

bool tree_list(int root, const char *path, struct words *paths)
{
    SCOPED_STRING prefix = format_string("%s/", path[1] ? path : "");
    int folder = tree_open(root, path, O_RDONLY | O_DIRECTORY);
    return folder < 0 ? is_absence(errno) : folder_list(folder, prefix, paths);
}

void tree_list_all(int root, const char *path, struct words *paths)
{
    size_t next = paths->count;
    if (tree_type(root, path))
        WORDS_ADD(paths, path);
    for (; next < paths->count; next++) {
        if (strlen(paths->items[next]) <= TREE_PATH_LIMIT)
            tree_list(root, paths->items[next], paths);
    }
}

bool tree_read(int root, const char *path, size_t limit, struct buffer *contents,
               struct error *error)
{
    SCOPED_DESCRIPTOR file = tree_open(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return file < 0
               ? error_system(error, "%s", path)
               : descriptor_read_all(file, limit, contents, error) || error_wrap(error, "%s", path);
}

/* NOLINTBEGIN(misc-no-recursion): the length of the path, or REMOVAL_DEPTH, bounds the depth. */
bool tree_make_folder(int root, const char *path, int model, struct error *error)
{
    mode_t old = tree_type(root, path);
    if (old == S_IFDIR)
        return true;
    if (!path[1])
        return error_set(error, "a folder of keyhole's own has gone");
    struct stat status;
    bool has_model = model != NO_TREE && tree_stat(model, path, &status) && S_ISDIR(status.st_mode);
    if (!tree_make_room(root, path, model, error))
        return false;
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    return (mkdirat(folder, path_name(path), 0700) == 0 &&
            fchmodat(folder, path_name(path), has_model ? status.st_mode & 01777 : 0700, 0) == 0 &&
            (!old || tree_set_opaque(root, path))) ||
           error_system(error, "cannot make a copy of %s", path);
}

bool tree_make_room(int root, const char *path, int model, struct error *error)
{
    SCOPED_STRING parent = path_parent(path);
    return tree_make_folder(root, parent, model, error) &&
           (tree_remove(root, path) || error_system(error, "cannot replace %s", path));
}

/* A folder that lies too deep is moved up into `top`, whose removal then takes another round. */
static bool remove_at(int parent, const char *name, int top, unsigned depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    if (depth == REMOVAL_DEPTH) {
        char spare[32];
        (void)snprintf(spare, sizeof spare, "deep-%08x", randombytes_random());
        return renameat(parent, name, top, spare) == 0;
    }

    SCOPED_DESCRIPTOR folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool ok = folder >= 0;
    while (ok && unlinkat(parent, name, AT_REMOVEDIR) < 0) {
        SCOPED(words_free) struct words names = {0};
        ok = errno == ENOTEMPTY &&
             folder_list(openat(folder, ".", O_RDONLY | O_CLOEXEC), "", &names) && names.count;
        for (size_t i = 0; ok && i < names.count; i++)
            ok = remove_at(folder, names.items[i], depth ? top : folder, depth + 1);
    }
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

bool tree_remove(int root, const char *path)
{
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    return folder < 0 ? is_absence(errno) : remove_at(folder, path_name(path), -1, 0);
}

bool tree_put_whiteout(int root, const char *path, int model, struct error *error)
{
    if (!tree_make_room(root, path, model, error))
        return false;
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    return mknodat(folder, path_name(path), S_IFCHR, 0) == 0 ||
           error_system(error, "cannot hide %s", path);
}

bool tree_is_opaque(int root, const char *path)
{
    char value = 0;
    SCOPED_DESCRIPTOR folder = tree_open(root, path, O_RDONLY | O_DIRECTORY);
    return fgetxattr(folder, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

bool tree_set_opaque(int root, const char *path)
{
    SCOPED_DESCRIPTOR folder = tree_open(root, path, O_RDONLY | O_DIRECTORY);
    return folder >= 0 && fsetxattr(folder, OPAQUE_ATTRIBUTE, "y", 1, 0) == 0;
}

bool tree_covers(int root, const char *top, const char *path)
{
    SCOPED_STRING above = copy_string(path);
    bool is_covered = false;
    size_t start = strlen(top);
    for (char *slash = above + start; !is_covered && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mode_t type = tree_type(root, above);
        if (!type)
            break;
        is_covered = type != S_IFDIR || tree_is_opaque(root, above);
        *slash = '/';
    }
    return is_covered;
}
