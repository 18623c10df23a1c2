#include "sandbox/pin.h"

#include <stdlib.h>

#include "sandbox/path.h"

static bool pin_step(struct view *view, const char *step, struct error *error)
{
    struct stat status;
    if (view_find_replacer(view, step)) {
        if (path_is_link(step))
            return error_set(error, "%s changed while the sandbox was being made", step);
        view->has_pins = true;
    }
    char *target = lstat(step, &status) == 0 ? view_writable_target(view, step) : NULL;
    bool is_folder = target && S_ISDIR(status.st_mode);
    bool ok = true;
    if (target && !(is_folder && view_has_target(view, target))) {
        const struct view_entry *entry = view_add_from_host(
            view, is_folder ? ENTRY_WRITABLE : ENTRY_READ_ONLY, ORIGIN_PIN, step, target, error);
        ok = entry && (strcmp(entry->source, step) == 0 ||
                       error_set(error, "%s changed while the sandbox was being made", step));
    }
    free(target);
    return ok;
}

bool pin_file(struct view *view, const char *path, struct error *error)
{
    struct words steps = {0};
    bool ok = path_trace(path, &steps, error);
    for (size_t i = 0; ok && i < steps.count; i++)
        ok = pin_step(view, steps.items[i], error);
    words_free(&steps);
    view_sort(view);
    return ok;
}
