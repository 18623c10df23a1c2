#include "sandbox/runner/vm/exports.h"

#include "sandbox/files/path.h"
#include "sandbox/runner/vm/settings.h"

enum {
    /* Each export takes two interrupt vectors, of which a guest with one CPU has about 200. */
    STEP_LIMIT = 80,
    /* Each also slows the boot. From here on, none is added just so that it can be cached. */
    CACHING_STEP_LIMIT = 32,
};

const char *const guest_scratch_folders[] = {"/tmp", "/var/tmp", "/run", "/dev/shm", NULL};

/* The kind of the last step that covers `path`, or 0. */
static int find_cover(const struct words *steps, const char *path)
{
    for (size_t i = steps->count; i > 0; i -= STEP_WORDS) {
        char **step = &steps->items[i - STEP_WORDS];
        if (path_is_within(path, step[STEP_PATH]))
            return step[STEP_KIND][0];
    }
    return 0;
}

static void add_step(struct words *steps, enum step_kind kind, const char *path, const char *source)
{
    words_add_format(steps, "%c", kind);
    WORDS_ADD(steps, path, source);
}

/* The outermost part of `target` that is not a folder of the guest's own, to be freed. */
static char *find_top(const char *target)
{
    size_t own = path_is_within(target, "/var") ? strlen("/var") : 0;
    for (const char *const *folder = guest_scratch_folders; *folder; folder++)
        own = path_is_within(target, *folder) ? strlen(*folder) : own;
    size_t length = target[own] ? own + 1 + strcspn(target + own + 1, "/") : own;
    return format_string("%.*s", (int)length, target);
}

static bool may_cache(const struct view_entry *entry)
{
    return entry->kind != ENTRY_WRITABLE && entry->kind != ENTRY_SCRATCH &&
           (entry->origin == ORIGIN_KEYHOLE || entry->origin == ORIGIN_SYSTEM ||
            entry->origin == ORIGIN_PROGRAMS);
}

static bool is_the_kernels(const char *path)
{
    return path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
           (path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm"));
}

bool exports_may_include(const char *folder)
{
    return strcmp(folder, "/") != 0 && !is_the_kernels(folder);
}

static bool add_entry(const struct view_entry *entry, struct words *steps, struct error *error)
{
    const char *target = entry->target;
    if (is_the_kernels(target))
        return !view_entry_is_chosen(entry) ||
               error_set(error, "cannot share %s: the guest has its own", target);
    if (entry->kind == ENTRY_SCRATCH && slice_is_among(slice_of(target), guest_scratch_folders))
        return true;

    enum step_kind wanted = may_cache(entry) ? STEP_CACHED : STEP_LIVE;
    SCOPED_STRING top = find_top(target);
    if (!find_cover(steps, target) && strcmp(top, target) != 0)
        add_step(steps, wanted, top, top);

    int cover = find_cover(steps, target);
    bool is_folder = entry->kind == ENTRY_SCRATCH || S_ISDIR(entry->status.st_mode);
    bool is_worth_caching = is_folder && steps->count / STEP_WORDS < CACHING_STEP_LIMIT;
    if (cover == (int)wanted || (cover == STEP_LIVE && !is_worth_caching))
        return true;
    SCOPED_STRING parent = path_parent(target);
    if (is_folder)
        add_step(steps, wanted, target, target);
    else if (entry->kind == ENTRY_LINK)
        add_step(steps, STEP_LINK, target, entry->source);
    else if (strcmp(parent, "/") != 0)
        add_step(steps, STEP_FILE, target, parent);
    else
        return error_set(error, "cannot share %s; move it into a folder", target);
    return true;
}

bool exports_plan(const struct view *view, struct words *settings, struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    for (size_t i = 0; i < view->count; i++) {
        if (!add_entry(&view->entries[i], &steps, error))
            return false;
    }
    if (steps.count / STEP_WORDS > STEP_LIMIT)
        return error_set(error,
                         "a guest can be shown %d separate folders and files at most; "
                         "share a folder that holds several",
                         STEP_LIMIT);
    words_add_all(settings, (const char *const *)steps.items);
    return true;
}
