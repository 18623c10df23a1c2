/*
 * Makes what is shown reachable by the name that the user gave it, which may go through links.
 * No link is made in the sandbox's home. It would outlast the run, and could not take the place of
 * a folder that is there, so what it leads to is mounted a second time instead.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

void view_copy_links(struct view *view, const char *path)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(path, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        const char *step = steps.items[i];
        if (path_is_link(step) && !path_is_within(step, view->home) && !view_is_taken(view, step) &&
            !view_has_within(view, step))
            view_copy_link(view, step, step);
    }
}

/* The first link on the way to `path` that is missing inside, and what follows it. */
static char *locate_second_name(const struct view *view, const char *path)
{
    SCOPED_STRING normal = path_normalize(path);
    SCOPED_STRING target = copy_string("");
    for (struct slice rest = slice_of(normal + 1), name; slice_next(&rest, '/', &name);) {
        SCOPED_STRING step = format_string("%s/%.*s", target, SLICE_PRINT(name));
        free(target);
        target = view_is_taken(view, step) ? realpath(step, NULL) : NULL;
        if (!target && path_is_link(step))
            return format_string("%s%s%.*s", step, rest.length ? "/" : "", SLICE_PRINT(rest));
        if (!target)
            target = copy_string(step);
    }
    return NULL;
}

static bool repeat_entry(struct view *view, size_t index, const char *target, struct error *error)
{
    struct view_entry copy = view->entries[index];
    struct view_entry *entry = view_add(view, copy.kind, target);
    copy.target = entry->target;
    copy.source = copy.source ? copy_string(copy.source) : NULL;
    int original = copy.descriptor;
    /* Text is read from the descriptor's offset, which a duplicate would share. */
    if (original >= 0 && (copy.kind == ENTRY_FILE || copy.kind == ENTRY_OVERLAY))
        copy.descriptor = copy.trust ? memory_file_empty("view", error)
                                     : open(descriptor_path(original).text, O_RDONLY | O_CLOEXEC);
    else if (original >= 0)
        copy.descriptor = fcntl(original, F_DUPFD_CLOEXEC, 0);
    *entry = copy;
    if (original < 0 || copy.descriptor >= 0)
        return true;
    error_format_system(error, "cannot show %s", target);
    view_entry_free(&view->entries[--view->count]);
    return false;
}

static bool add_second_name(struct view *view, const char *path, bool only_programs,
                            struct error *error)
{
    if (!view_shows(view, path))
        view_copy_links(view, path);
    SCOPED_STRING source = view_shows(view, path) ? NULL : realpath(path, NULL);
    SCOPED_STRING target = source ? locate_second_name(view, path) : NULL;
    SCOPED_STRING check = target ? realpath(target, NULL) : NULL;
    if (!check || strcmp(check, source) != 0 || view_is_taken(view, target) ||
        path_is_within(view->home, target))
        return true;

    /* All of them, so that what is read-only or covered under one name is under the other too. */
    bool ok = true;
    for (size_t i = 0, count = view->count; ok && i < count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (!path_is_within(entry->target, source))
            continue;
        struct path second = path_format("%s%s", target, entry->target + strlen(source));
        if (!only_programs ||
            (entry->origin == ORIGIN_PROGRAMS && !view_has_target(view, second.text)))
            ok = repeat_entry(view, i, second.text, error);
    }
    return ok;
}

void view_name_programs(struct view *view, const char *path)
{
    struct error ignored;
    add_second_name(view, path, true, &ignored);
}

bool view_name_shares(struct view *view, struct error *error)
{
    bool ok = true;
    for (size_t i = 0, count = view->count; ok && i < count; i++) {
        const struct share *share = view->entries[i].share;
        if (share && share->path[0] == '/')
            ok = add_second_name(view, share->path, false, error);
        else if (share)
            ok = add_second_name(view, PATH("%s/%s", view->working_folder, share->path), false,
                                 error);
    }
    return ok;
}
