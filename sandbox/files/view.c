#include "sandbox/files/view.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/homes.h"
#include "sandbox/files/installs.h"
#include "sandbox/files/path.h"

/* For a user whose own home is no place to mount one. */
#define SPARE_HOME "/home/sandbox"

/* Most entries take a descriptor. The command inherits the limit, so it rises only as needed. */
static void make_room_for_descriptors(rlim_t count)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (limit.rlim_cur >= 2 * count)
        return;
    limit.rlim_cur = limit.rlim_max < 4 * count ? limit.rlim_max : 4 * count;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

struct view_entry *view_add(struct view *view, enum entry_kind kind, const char *target)
{
    if (view->count % 16 == 0)
        make_room_for_descriptors(view->count);
    view->entries = resize_array(view->entries, view->count + 1, sizeof *view->entries);
    struct view_entry *entry = &view->entries[view->count++];
    *entry = (struct view_entry){.kind = kind, .target = copy_string(target), .descriptor = -1};
    return entry;
}

struct view_entry *view_add_from_host(struct view *view, enum entry_kind kind,
                                      enum entry_origin origin, const char *path,
                                      const char *target, struct error *error)
{
    char *source = NULL;
    int descriptor = path_resolve(path, &source);
    if (descriptor < 0) {
        error_format_system(error, "cannot share %s", path);
        return NULL;
    }
    struct view_entry *entry = view_add(view, kind, target ? target : source);
    entry->origin = origin;
    entry->source = source;
    entry->descriptor = descriptor;
    REQUIRE(fstat(descriptor, &entry->status) == 0);
    return entry;
}

bool view_add_text(struct view *view, enum entry_kind kind, const char *target, struct slice text,
                   struct error *error)
{
    struct view_entry *entry = view_add(view, kind, target);
    entry->descriptor = memory_file("view", text, error);
    return entry->descriptor >= 0;
}

void view_glob(const char *folder, const char *pattern, glob_t *matches)
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (const char *c = folder; *c; c++) {
        if (strchr("\\*?[]{},", *c))
            buffer_put_u8(&text, '\\');
        buffer_put_u8(&text, (uint8_t)*c);
    }
    buffer_put_u8(&text, '/');
    buffer_append(&text, slice_of(pattern));
    if (glob(buffer_string(&text), GLOB_BRACE, NULL, matches) == GLOB_NOSPACE)
        fatal("out of memory");
}

void view_copy_link(struct view *view, const char *path, const char *target)
{
    char destination[PATH_MAX] = {0};
    if (readlink(path, destination, sizeof destination - 1) > 0)
        view_add(view, ENTRY_LINK, target)->source = copy_string(destination);
}

/* Each working folder has its own, so one project's agent cannot plant files for another. */
static bool add_home(struct view *view, const struct view_options *options, struct error *error)
{
    SCOPED_STRING source = home_path(options->state_folder, view->working_folder);
    SCOPED_STRING host_home = realpath(options->home, NULL);
    const char *target = host_home && strcmp(host_home, "/") != 0 ? host_home : SPARE_HOME;

    const struct view_entry *entry = NULL;
    view->home_lock = home_use(source, view->working_folder, error);
    if (view->home_lock >= 0)
        entry = view_add_from_host(view, ENTRY_WRITABLE, ORIGIN_HOME, source, target, error);
    view->home = entry ? entry->target : NULL;
    return entry != NULL;
}

static bool add_chosen(struct view *view, const struct view_options *options, struct error *error)
{
    const struct view_entry *entry =
        view_add_from_host(view, ENTRY_WRITABLE, ORIGIN_WORKING_FOLDER, ".", NULL, error);
    if (!entry)
        return error_wrap(error, "the working folder");
    view->working_folder = entry->target;
    if (!view_keep_public(view, error))
        return error_wrap(error, "the working folder");

    for (size_t i = 0; i < options->share_count; i++) {
        const struct share *share = &options->shares[i];
        enum entry_kind kind = share->writable ? ENTRY_WRITABLE : ENTRY_READ_ONLY;
        struct view_entry *shared =
            view_add_from_host(view, kind, ORIGIN_SHARE, share->path, NULL, error);
        if (!shared)
            return false;
        shared->share = share;
        if (!view_keep_public(view, error))
            return false;
    }
    if (options->repository && !view_find(view, options->repository) &&
        !(view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_REPOSITORY, options->repository, NULL,
                             error) &&
          view_keep_public(view, error)))
        return false;
    return add_home(view, options, error);
}

/* A folder is mounted before what lies in it. On one path, read-only goes on top of writable. */
static int compare_for_mounting(const void *first, const void *second)
{
    const struct view_entry *a = first;
    const struct view_entry *b = second;
    int order = strcmp(a->target, b->target);
    return order ? order : (a->kind == ENTRY_READ_ONLY) - (b->kind == ENTRY_READ_ONLY);
}

void view_sort(struct view *view)
{
    qsort(view->entries + view->system_count, view->count - view->system_count,
          sizeof *view->entries, compare_for_mounting);
}

bool view_make(const struct view_options *options, struct view *view, struct error *error)
{
    view->state_folder = options->state_folder;
    if (!view_add_system(view, error))
        return false;
    view->system_count = view->count;
    if (!add_chosen(view, options, error))
        return false;
    view_add_programs(view, options);
    installs_prepare(view);
    if (!view_add_versions(view, error) || !view_add_for_clients(view, options, error))
        return false;
    view_sort(view);
    return true;
}

bool view_finish(struct view *view, struct slice stock, struct error *error)
{
    bool ok = view_name_shares(view, error) && view_add_stock_files(view, stock, error);
    view_sort(view);
    return ok;
}

static const struct view_entry *find_by_identity(const struct view *view, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return NULL;
    for (size_t i = view->count; i-- > 0;) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->origin != ORIGIN_KEYHOLE && same_file(&entry->status, &status))
            return entry;
    }
    return NULL;
}

/* Compares inodes and not names, since a bind mount gives a folder a second name. */
const struct view_entry *view_find(const struct view *view, const char *path)
{
    SCOPED_STRING copy = copy_string(path);
    char *ancestor = copy;
    const struct view_entry *entry = NULL;
    while (!(entry = find_by_identity(view, ancestor)) && ancestor[0] == '/' && ancestor[1])
        ancestor = dirname(ancestor);
    return entry;
}

/*
 * Writable under any name is writable, but read-only counts under this name alone. The system's
 * entries do not count, because shares are mounted over them.
 */
static const struct view_entry *find_access(const struct view *view, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return NULL;
    const struct view_entry *writer = NULL;
    for (size_t i = view->system_count; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == ENTRY_READ_ONLY && strcmp(entry->target, path) == 0)
            return entry;
        if (entry->kind == ENTRY_WRITABLE && same_file(&entry->status, &status))
            writer = entry;
    }
    return writer;
}

/* `length` is that of the part of `path` that the entry stands for. */
static const struct view_entry *find_writer(const struct view *view, const char *path,
                                            size_t *length)
{
    SCOPED_STRING copy = copy_string(path);
    char *ancestor = copy;
    const struct view_entry *entry = NULL;
    while (!(entry = find_access(view, ancestor)) && ancestor[0] == '/' && ancestor[1])
        ancestor = dirname(ancestor);
    *length = strlen(ancestor);
    return entry && entry->kind == ENTRY_WRITABLE ? entry : NULL;
}

const struct view_entry *view_find_writer(const struct view *view, const char *path)
{
    size_t length = 0;
    return find_writer(view, path, &length);
}

const struct view_entry *view_find_replacer(const struct view *view, const char *path)
{
    SCOPED_STRING folder = path_parent(path);
    return view_find_writer(view, folder);
}

char *view_writable_target(const struct view *view, const char *path)
{
    size_t length = 0;
    const struct view_entry *entry = find_writer(view, path, &length);
    return entry ? format_string("%s%s", entry->target, path + length) : NULL;
}

bool view_has_target(const struct view *view, const char *target)
{
    for (size_t i = 0; i < view->count; i++) {
        if (strcmp(view->entries[i].target, target) == 0)
            return true;
    }
    return false;
}

void view_entry_free(struct view_entry *entry)
{
    free(entry->target);
    free(entry->source);
    descriptor_close(&entry->descriptor);
}

void view_close_descriptors(struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        /* The others keep the inode numbers by which the view is judged from being used again. */
        if (entry->origin == ORIGIN_KEYHOLE || view_entry_is_chosen(entry))
            descriptor_close(&entry->descriptor);
    }
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++)
        view_entry_free(&view->entries[i]);
    free(view->entries);
    if (view->namespaces > 0)
        close(view->namespaces);
    if (view->home_lock > 0)
        close(view->home_lock);
    *view = (struct view){0};
}
