#include "sandbox/precautions/snapshot.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/precautions/git_config.h"
#include "sandbox/precautions/keys.h"

enum {
    FILE_LIMIT = 8192,
    BYTE_LIMIT = 64 << 20,
    NESTING_LIMIT = 16,
    HOOK_LIMIT = 512,      /* in one folder of hooks */
    LISTING_LIMIT = 32768, /* in all of them */
    REFERENCE_LIMIT = 32,  /* of includes and hook paths in one file */
};

/* gitrepository-layout(5). Submodules and worktrees have a HEAD, so a walk finds those itself. */
static const struct {
    const char *name;
    enum watched_kind kind;
} layout[] = {
    {"config", WATCHED_CONFIGURATION}, {"config.worktree", WATCHED_CONFIGURATION},
    {"commondir", WATCHED_POINTER},    {"info/attributes", WATCHED_ATTRIBUTES},
    {"hooks", WATCHED_HOOK},
};

/* Adds a file's contents to `contents`, and what stands for it and its mode to `summary`. */
static void describe(int found, struct buffer *contents, struct buffer *summary)
{
    struct stat status;
    if (found < 0 || fstat(found, &status) != 0)
        return;
    buffer_put_u32(summary, status.st_mode);
    if (!S_ISREG(status.st_mode))
        return;
    /* For what is not read, the change time must do. Unlike the other times, nobody can set it. */
    if (!read_found_file(found, contents) || (size_t)status.st_size > TREE_READ_LIMIT) {
        buffer_put_u64(summary, (uint64_t)status.st_size);
        buffer_put_u64(summary, (uint64_t)status.st_ctim.tv_sec);
        buffer_put_u64(summary, (uint64_t)status.st_ctim.tv_nsec);
    }
    buffer_put_string(summary, buffer_slice(contents));
}

/* Frees the summary. */
static struct fingerprint fingerprint_of(struct buffer *summary)
{
    struct fingerprint result = {0};
    struct slice bytes = buffer_slice(summary);
    if (bytes.length)
        crypto_generichash(result.bytes, sizeof result.bytes, (const unsigned char *)bytes.data,
                           bytes.length, NULL, 0);
    buffer_free(summary);
    return result;
}

struct fingerprint fingerprint_of_path(const char *path)
{
    struct buffer contents = {0};
    struct buffer summary = {0};
    int found = open(path, O_PATH | O_CLOEXEC);
    describe(found, &contents, &summary);
    descriptor_close(&found);
    buffer_free(&contents);
    return fingerprint_of(&summary);
}

/* For the caller to free. */
static char *parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? format_string("%.*s", (int)(slash - path), path) : copy_string(".");
}

/* NOLINTBEGIN(misc-no-recursion): one file leads to another, at most NESTING_LIMIT deep. */
static void add_in(struct snapshot *snapshot, const char *folder, const char *name,
                   enum watched_kind kind)
{
    char *path = tree_join(snapshot->tree, folder, name);
    snapshot_add(snapshot, path, kind);
    free(path);
}

static void add_hooks_path(struct snapshot *snapshot, const char *repository, struct slice value)
{
    /* husky names .husky/_, whose stubs run the scripts beside that folder. */
    if (slice_ends_with(value, SLICE(".husky/_")))
        value.length -= 2;
    while (value.length > 1 && slice_ends_with(value, SLICE("/")))
        value.length--;
    if (slice_starts_with(value, SLICE("./")))
        value = slice_drop(value, 2);
    char *name = format_string("%.*s", SLICE_PRINT(value));
    add_in(snapshot, repository, name, WATCHED_HOOK);
    free(name);
}

/* Where hooks run, and so where a relative core.hooksPath starts (githooks(5)). */
static char *hook_base(const struct snapshot *snapshot, const char *folder, struct slice contents)
{
    char *base = NULL;
    struct git_config config = {.rest = contents};
    while (!base && git_config_next(&config)) {
        if (slice_equal_fold(config.name, SLICE("worktree")))
            base = tree_join(snapshot->tree, folder, buffer_string(&config.value));
    }
    buffer_free(&config.value);
    if (base)
        return base;
    bool is_dot_git =
        strcmp(folder, ".git") == 0 || slice_ends_with(slice_of(folder), SLICE("/.git"));
    return is_dot_git ? parent_of(folder) : copy_string(folder);
}

static void follow_configuration(struct snapshot *snapshot, const char *folder,
                                 struct slice contents)
{
    char *base = hook_base(snapshot, folder, contents);
    struct git_config config = {.rest = contents};
    size_t count = 0;
    while (git_config_next(&config)) {
        bool is_hooks = slice_equal_fold(config.name, SLICE("hooksPath"));
        bool is_include = slice_equal_fold(config.name, SLICE("path")) &&
                          slice_equal_fold(slice_take(config.section, 7), SLICE("include"));
        if (!is_hooks && !is_include)
            continue;
        if (++count > REFERENCE_LIMIT)
            snapshot->tree->incomplete = true;
        else if (is_hooks)
            add_hooks_path(snapshot, base, buffer_slice(&config.value));
        else
            add_in(snapshot, folder, buffer_string(&config.value), WATCHED_CONFIGURATION);
    }
    buffer_free(&config.value);
    free(base);
}

static bool visit_hook(void *context, const struct tree_entry *entry)
{
    struct snapshot *snapshot = context;
    snapshot->hooks_listed++;
    if (entry->type != DT_DIR && !slice_ends_with(slice_of(entry->name), SLICE(".sample")))
        snapshot_add(snapshot, entry->path, WATCHED_HOOK);
    return true;
}

/* Adds what a file leads git to. `target` is empty unless the file is a link. */
static void follow(struct snapshot *snapshot, struct watched *file, const char *target,
                   struct slice contents)
{
    char *folder = parent_of(file->path);
    /* The kernel follows no absolute link for us, even one that comes back inside. */
    if (target[0] == '/' && file->kind != WATCHED_POINTER)
        add_in(snapshot, folder, target, file->kind);
    if (file->kind == WATCHED_CONFIGURATION) {
        file->likely_key = likely_key_in_git_config(contents);
        follow_configuration(snapshot, folder, contents);
    } else if (file->kind == WATCHED_HOOK) {
        tree_walk(snapshot->tree, file->path, HOOK_LIMIT, visit_hook, snapshot);
    } else if (file->kind == WATCHED_REPOSITORY) {
        for (size_t i = 0; i < COUNT_OF(layout); i++)
            add_in(snapshot, file->path, layout[i].name, layout[i].kind);
    }
    free(folder);
}

static void add_found(struct snapshot *snapshot, const char *path, enum watched_kind kind,
                      int found, const struct stat *status)
{
    struct watched *file = arena_array(&snapshot->arena, 1, sizeof *file);
    file->path = arena_copy(&snapshot->arena, slice_of(path)).data;
    file->kind = kind;
    file->changed_at = status->st_ctim;
    list_append(&snapshot->files, &file->link);
    table_put(&snapshot->by_path, slice_of(file->path), file);

    char target[PATH_MAX] = "";
    if (S_ISLNK(status->st_mode) && readlinkat(found, "", target, sizeof target - 1) < 0)
        snapshot->tree->incomplete = true;
    struct buffer contents = {0};
    struct buffer summary = {0};
    buffer_put_string(&summary, slice_of(target));
    int followed = tree_find(snapshot->tree, path, 0);
    describe(followed, &contents, &summary);
    descriptor_close(&followed);
    file->fingerprint = fingerprint_of(&summary);
    snapshot->bytes_read += buffer_length(&contents);

    snapshot->nesting++;
    follow(snapshot, file, target, buffer_slice(&contents));
    snapshot->nesting--;
    buffer_free(&contents);
}

void snapshot_add(struct snapshot *snapshot, const char *path, enum watched_kind kind)
{
    if (snapshot_find(snapshot, path))
        return;
    if (snapshot->files.count >= FILE_LIMIT || snapshot->bytes_read >= BYTE_LIMIT ||
        snapshot->hooks_listed >= LISTING_LIMIT || snapshot->nesting >= NESTING_LIMIT) {
        snapshot->tree->incomplete = true;
        return;
    }
    struct stat status;
    int found = tree_find(snapshot->tree, path, O_NOFOLLOW);
    if (found >= 0 && fstat(found, &status) == 0)
        add_found(snapshot, path, kind, found, &status);
    descriptor_close(&found);
}
/* NOLINTEND(misc-no-recursion) */

static bool folder_has(const struct tree *tree, const char *folder, const char *name)
{
    char *path = tree_join(tree, folder, name);
    int found = tree_find(tree, path, O_NOFOLLOW);
    bool exists = found >= 0;
    descriptor_close(&found);
    free(path);
    return exists;
}

/* git takes any folder with these in it for a repository, whatever its name. */
static bool is_repository(const struct tree *tree, const char *folder)
{
    return folder_has(tree, folder, "HEAD") &&
           (folder_has(tree, folder, "objects") || folder_has(tree, folder, "commondir"));
}

bool snapshot_visit(void *context, const struct tree_entry *entry)
{
    struct snapshot *snapshot = context;
    struct slice name = slice_of(entry->name);
    if (slice_is(name, ".git"))
        snapshot_add(snapshot, entry->path,
                     entry->type == DT_DIR ? WATCHED_REPOSITORY : WATCHED_POINTER);
    else if (slice_is(name, "HEAD") && is_repository(snapshot->tree, entry->folder))
        snapshot_add(snapshot, entry->folder, WATCHED_REPOSITORY);
    bool is_bulk = slice_is(name, "objects") || slice_is(name, "refs") || slice_is(name, "logs");
    return !is_bulk || !is_repository(snapshot->tree, entry->folder);
}

const struct watched *snapshot_find(const struct snapshot *snapshot, const char *path)
{
    return table_get(&snapshot->by_path, slice_of(path));
}

void snapshot_free(struct snapshot *snapshot)
{
    table_free(&snapshot->by_path);
    arena_free(&snapshot->arena);
}
