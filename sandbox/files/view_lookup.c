/* What a path leads to inside, worked out from the view's entries before anything is mounted. */
#include <stdlib.h>
#include <unistd.h>

#include "sandbox/files/homes.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

enum {
    LINK_LIMIT = 40, /* the kernel's: path_resolution(7) */
};

static const struct view_entry *find_innermost(const struct view *view, const char *target)
{
    const struct view_entry *found = NULL;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (path_is_within(target, entry->target) &&
            (!found || strlen(entry->target) >= strlen(found->target)))
            found = entry;
    }
    return found;
}

bool view_is_taken(const struct view *view, const char *target)
{
    const struct view_entry *entry = find_innermost(view, target);
    return entry && entry->origin != ORIGIN_HOME && entry->kind != ENTRY_SCRATCH;
}

bool view_has_within(const struct view *view, const char *folder)
{
    for (size_t i = 0; i < view->count; i++) {
        if (path_is_within(view->entries[i].target, folder))
            return true;
    }
    return false;
}

/* The host's path for what is at `target`, to be freed; null if that is not the host's. */
static char *find_source(const struct view_entry *entry, const char *target)
{
    bool is_hosts = entry && entry->origin != ORIGIN_KEYHOLE && entry->origin != ORIGIN_HOME;
    return is_hosts && entry->source
               ? format_string("%s%s", entry->source, target + strlen(entry->target))
               : NULL;
}

static char *read_link(const struct view *view, const char *target)
{
    const struct view_entry *entry = find_innermost(view, target);
    if (entry && entry->kind == ENTRY_LINK)
        return copy_string(entry->source);
    SCOPED_STRING source = find_source(entry, target);
    char destination[PATH_MAX] = {0};
    return source && readlink(source, destination, sizeof destination - 1) > 0
               ? copy_string(destination)
               : NULL;
}

/* As realpath(3) would inside, except that what is missing counts as a folder. Null for a loop. */
static char *resolve(const struct view *view, const char *path)
{
    char *place = copy_string("/");
    SCOPED_STRING way = copy_string(path);
    unsigned links = 0;
    for (struct slice rest = slice_of(way), name; place && slice_next(&rest, '/', &name);) {
        SCOPED_STRING before = place;
        place = path_normalize(PATH("%s/%.*s", before, SLICE_PRINT(name)));
        SCOPED_STRING destination = read_link(view, place);
        if (!destination)
            continue;
        free(place);
        place = ++links > LINK_LIMIT ? NULL : copy_string(destination[0] == '/' ? "/" : before);
        SCOPED_STRING old_way = way;
        way = format_string("%s/%.*s", destination, SLICE_PRINT(rest));
        rest = slice_of(way);
    }
    return place;
}

bool view_shows(const struct view *view, const char *path)
{
    SCOPED_STRING target = resolve(view, path);
    SCOPED_STRING source = target ? find_source(find_innermost(view, target), target) : NULL;
    struct stat inside;
    struct stat outside;
    return source && lstat(source, &inside) == 0 && stat(path, &outside) == 0 &&
           same_file(&inside, &outside);
}

bool view_was_worked_in(const struct view *view, const char *path)
{
    SCOPED_STRING folder = copy_string(path);
    /* A run in a folder that holds either of these is refused, but leaves a home behind. */
    while (!path_is_within(view->home, folder) && !path_is_within(view->state_folder, folder)) {
        SCOPED_STRING home = home_path(view->state_folder, folder);
        if (access(home, F_OK) == 0)
            return true;
        *strrchr(folder, '/') = '\0';
    }
    return false;
}

char *view_resolve_fixed(const struct view *view, const char *path)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(path, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        const char *step = steps.items[i];
        ok = !view_find_replacer(view, step) &&
             !(path_is_link(step) && view_was_worked_in(view, step));
    }
    return ok ? copy_string(path_end(&steps)) : NULL;
}
