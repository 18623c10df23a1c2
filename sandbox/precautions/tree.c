#include "sandbox/precautions/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/arena.h"
#include "lib/base/file.h"
#include "lib/base/list.h"
#include "sandbox/path.h"

enum {
    DEPTH_LIMIT = 32,
    WALK_MILLISECONDS = 1000,
    READ_STEP = 16384,
};

struct pending_folder {
    struct link link;
    const char *path;
    unsigned depth;
};

struct walk {
    struct tree *tree;
    tree_visitor *visit;
    void *context;
    size_t entries_left;
    int64_t deadline;
    struct list queue;
    struct arena arena;
};

static int open_beneath(const struct tree *tree, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, tree->descriptor, path, &how, sizeof how);
}

int tree_find(const struct tree *tree, const char *path, int flags)
{
    return open_beneath(tree, path, O_PATH | flags);
}

bool tree_open(struct tree *tree, const char *path, struct error *error)
{
    *tree = (struct tree){0};
    tree->descriptor = path_resolve(path, &tree->path);
    int probe = tree->descriptor < 0 ? -1 : tree_find(tree, ".", 0);
    if (probe < 0) {
        error_format_system(error, "%s", path);
        tree_close(tree);
        return false;
    }
    descriptor_close(&probe);
    return true;
}

void tree_close(struct tree *tree)
{
    descriptor_close(&tree->descriptor);
    free(tree->path);
    tree->path = NULL;
}

char *tree_join(const struct tree *tree, const char *folder, const char *name)
{
    if (name[0] == '/' && path_is_within(name, tree->path)) {
        name += strlen(tree->path);
        name += strspn(name, "/");
        return copy_string(*name ? name : ".");
    }
    if (name[0] == '/' || strcmp(folder, ".") == 0)
        return copy_string(name);
    return format_string("%s/%s", folder, name);
}

bool read_found_file(int found, struct buffer *contents)
{
    struct stat status;
    if (fstat(found, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    /* By descriptor, so that nothing can take the file's place after that check. */
    char *path = format_string("/proc/self/fd/%d", found);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    free(path);
    if (file < 0)
        return false;

    ssize_t count = 1;
    for (size_t left = TREE_READ_LIMIT; left > 0 && count > 0;) {
        size_t step = size_min(left, READ_STEP);
        count = read(file, buffer_reserve(contents, step), step);
        if (count > 0) {
            buffer_commit(contents, (size_t)count);
            left -= (size_t)count;
        }
    }
    descriptor_close(&file);
    return count >= 0;
}

bool tree_read(const struct tree *tree, const char *path, struct buffer *contents)
{
    int found = tree_find(tree, path, 0);
    bool was_read = found >= 0 && read_found_file(found, contents);
    descriptor_close(&found);
    return was_read;
}

static int64_t milliseconds_now(void)
{
    struct timespec now;
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool may_go_on(struct walk *walk)
{
    if (walk->entries_left > 0 && milliseconds_now() < walk->deadline)
        return true;
    walk->tree->incomplete = true;
    return false;
}

static void enqueue(struct walk *walk, const char *path, unsigned depth)
{
    if (depth > DEPTH_LIMIT) {
        walk->tree->incomplete = true;
        return;
    }
    struct pending_folder *folder = arena_array(&walk->arena, 1, sizeof *folder);
    folder->path = arena_copy(&walk->arena, slice_of(path)).data;
    folder->depth = depth;
    list_append(&walk->queue, &folder->link);
}

/* Some file systems leave the type out of a listing. */
static unsigned char type_of(DIR *listing, const struct dirent *item)
{
    struct stat status;
    if (item->d_type == DT_UNKNOWN &&
        fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return (unsigned char)IFTODT(status.st_mode);
    return item->d_type;
}

static void list_folder(struct walk *walk, const struct pending_folder *folder)
{
    int descriptor = open_beneath(walk->tree, folder->path, O_RDONLY | O_DIRECTORY);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing) {
        walk->tree->incomplete |= errno != ENOENT && errno != ENOTDIR && errno != EXDEV;
        descriptor_close(&descriptor);
        return;
    }
    for (const struct dirent *item; (item = readdir(listing));) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        if (!may_go_on(walk))
            break;
        walk->entries_left--;
        char *path = tree_join(walk->tree, folder->path, item->d_name);
        struct tree_entry entry = {path, folder->path, item->d_name, type_of(listing, item)};
        if (walk->visit(walk->context, &entry) && entry.type == DT_DIR)
            enqueue(walk, path, folder->depth + 1);
        free(path);
    }
    closedir(listing);
}

void tree_walk(struct tree *tree, const char *start, size_t entry_limit, tree_visitor *visit,
               void *context)
{
    struct walk walk = {.tree = tree,
                        .visit = visit,
                        .context = context,
                        .entries_left = entry_limit,
                        .deadline = milliseconds_now() + WALK_MILLISECONDS};
    enqueue(&walk, start, 0);
    for (struct link *link; (link = list_shift(&walk.queue)) && may_go_on(&walk);)
        list_folder(&walk, CONTAINER_OF(link, struct pending_folder, link));
    arena_free(&walk.arena);
}
