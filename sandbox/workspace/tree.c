#include "sandbox/workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/walk.h"

#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

enum {
    REMOVAL_BATCH = 64,
    PATHS_PER_THREAD = 512,
    EXTRA_THREAD_LIMIT = 3,
};

int tree_open_root(const char *path, struct error *error)
{
    int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        error_format_system(error, "%s", path);
    return root;
}

int tree_open_parent(int root, const char *path)
{
    SCOPED_STRING parent = path_parent(path);
    return path_open(root, parent, O_PATH | O_DIRECTORY);
}

bool tree_stat(int root, const char *path, struct stat *status)
{
    *status = (struct stat){0};
    SCOPED_DESCRIPTOR file = path_open(root, path, O_PATH);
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
    int folder = path_open(root, path, O_RDONLY | O_DIRECTORY);
    return folder < 0 ? is_absence(errno) : folder_list(folder, prefix, paths);
}

static enum walk_answer add_path(void *paths, const struct walk_item *item, struct error *error)
{
    (void)error;
    WORDS_ADD(paths, item->path);
    return WALK_ON;
}

bool tree_list_all(int root, const char *path, struct words *paths)
{
    SCOPED_DESCRIPTOR top = path_open(root, path, O_PATH);
    if (top < 0)
        return is_absence(errno);
    WORDS_ADD(paths, path);
    return walk(top, path[1] ? path : "", add_path, paths, NULL);
}

bool tree_read(int root, const char *path, size_t limit, struct buffer *contents,
               struct error *error)
{
    SCOPED_DESCRIPTOR file = path_open(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return file < 0
               ? error_system(error, "%s", path)
               : descriptor_read_all(file, limit, contents, error) || error_wrap(error, "%s", path);
}

/* NOLINTBEGIN(misc-no-recursion): the length of the path bounds the depth. */
bool tree_make_folder(int root, const char *path, int model, struct error *error)
{
    mode_t old = tree_type(root, path);
    if (old == S_IFDIR)
        return true;
    if (!path[1])
        return error_set(error, "a folder of keyhole's own has gone");
    struct stat status;
    bool has_model = model != NO_TREE && tree_stat(model, path, &status) && S_ISDIR(status.st_mode);
    /* Another run may be making the same folder, so nothing is removed unless it was seen. */
    SCOPED_STRING parent = path_parent(path);
    if (!(old ? tree_make_room(root, path, model, error)
              : tree_make_folder(root, parent, model, error)))
        return false;
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    bool is_made = mkdirat(folder, path_name(path), 0700) == 0;
    if (!is_made && !old && errno == EEXIST && tree_type(root, path) == S_IFDIR)
        return true;
    return (is_made &&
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
/* NOLINTEND(misc-no-recursion) */

/* With `may_lift`, a folder that is not empty is moved up into the root. */
static bool remove_one(int root, const char *path, bool may_lift)
{
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    const char *name = path_name(path);
    if (folder >= 0 && (unlinkat(folder, name, 0) == 0 ||
                        (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0)))
        return true;
    if (may_lift && errno == ENOTEMPTY)
        return renameat(folder, name, root, PATH("deep-%08x", randombytes_random())) == 0;
    return is_absence(errno);
}

struct removal {
    int top;
    const struct words *paths; /* the top, and then each folder before what it holds */
    atomic_size_t taken;       /* from the end */
    atomic_bool has_progress;
};

static void *remove_batches(void *argument)
{
    struct removal *removal = argument;
    size_t count = removal->paths->count;
    for (size_t first; (first = atomic_fetch_add(&removal->taken, REMOVAL_BATCH)) + 1 < count;) {
        for (size_t i = first; i < first + REMOVAL_BATCH && i + 1 < count; i++) {
            const char *path = removal->paths->items[count - 1 - i];
            if (remove_one(removal->top, path, strlen(path) > TREE_PATH_LIMIT))
                removal->has_progress = true;
        }
    }
    return NULL;
}

/* `run` ends by removing its copy of all that the command wrote, with the user waiting. */
static bool remove_paths(int top, const struct words *paths, size_t thread_limit)
{
    struct removal removal = {.top = top, .paths = paths};
    pthread_t threads[EXTRA_THREAD_LIMIT];
    size_t count = 0;
    while (count < size_min(thread_limit, paths->count / PATHS_PER_THREAD) &&
           pthread_create(&threads[count], NULL, remove_batches, &removal) == 0)
        count++;
    remove_batches(&removal);
    while (count)
        pthread_join(threads[--count], NULL);
    return removal.has_progress;
}

/*
 * What lies too deep to be listed, was added meanwhile or was not empty yet takes another round.
 * Only the first has threads: in a chain of folders, all but one would find theirs not yet empty.
 */
bool tree_remove(int root, const char *path)
{
    bool has_progress = true;
    for (size_t round = 0; !remove_one(root, path, false); round++) {
        if (errno != ENOTEMPTY || !has_progress)
            return false;
        SCOPED_DESCRIPTOR top = path_open(root, path, O_PATH | O_DIRECTORY);
        SCOPED(words_free) struct words paths = {0};
        tree_list_all(top, "/", &paths);
        has_progress = remove_paths(top, &paths, round ? 0 : EXTRA_THREAD_LIMIT);
    }
    return true;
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
    SCOPED_DESCRIPTOR folder = path_open(root, path, O_RDONLY | O_DIRECTORY);
    return fgetxattr(folder, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

bool tree_set_opaque(int root, const char *path)
{
    SCOPED_DESCRIPTOR folder = path_open(root, path, O_RDONLY | O_DIRECTORY);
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
