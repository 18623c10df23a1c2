#include "cli/run/patterns.h"

#include <stdlib.h>

#include "lib/base/buffer.h"
#include "sandbox/files/path.h"

#define WILDCARDS "*?[\\"

static void put_literal(struct buffer *pattern, const char *path)
{
    for (const char *c = path; *c; c++) {
        if (strchr(WILDCARDS, *c))
            buffer_put_u8(pattern, '\\');
        buffer_put_u8(pattern, (uint8_t)*c);
    }
}

static void add_literal(struct words *patterns, const char *path)
{
    SCOPED(buffer_free) struct buffer pattern = {0};
    put_literal(&pattern, path);
    words_add(patterns, buffer_slice(&pattern));
}

/* Links are followed to hide, but not to reveal: the command could have made them. */
static bool hide_file(const struct view *view, const char *path, struct words *patterns,
                      struct error *error)
{
    SCOPED_STRING end = realpath(path, NULL);
    const struct view_entry *entry = end ? view_find(view, end) : NULL;
    if (!entry)
        return true;
    if (!view_entry_is_chosen(entry) || strcmp(entry->source, end) == 0)
        return error_set(error,
                         "cannot hide %s: only what lies inside the working folder or a "
                         "shared folder can be hidden",
                         end);
    add_literal(patterns, end);
    return true;
}

static bool add_pattern(const struct view *view, struct slice text, bool is_hiding,
                        struct words *patterns, struct error *error)
{
    while (text.length > 1 && slice_ends_with(text, SLICE("/")))
        text.length--;
    if (!text.length || strchr("! \t", text.data[0]) ||
        strchr(" \t\r", text.data[text.length - 1]) ||
        (slice_has(text, '{') && slice_has(text, ',')))
        return error_set(error,
                         "\"%.*s\" is no pattern for %s; write one path or name, in which *, ? "
                         "and ** may stand for parts",
                         SLICE_PRINT(text), is_hiding ? "hide" : "reveal");
    bool is_home = slice_starts_with(text, SLICE("~/"));
    const char *start = is_home ? view->home : text.data[0] == '/' ? "" : view->working_folder;
    struct slice rest = slice_drop(text, is_home ? 2 : 0);

    SCOPED(buffer_free) struct buffer anchored = {0};
    put_literal(&anchored, start);
    buffer_printf(&anchored, "/%.*s", SLICE_PRINT(rest));
    SCOPED_STRING pattern = path_normalize(buffer_string(&anchored));
    SCOPED_STRING written = format_string("%s/%.*s", start, SLICE_PRINT(rest));
    SCOPED_STRING path = path_normalize(written);
    words_add(patterns, slice_has(text, '/') ? slice_of(pattern) : text);
    /* A name such as app/[id] may be meant as it stands. */
    add_literal(patterns, path);
    /* In gitignore(5), a first slash stands for the top of the project. */
    if (is_hiding && !*start && !path_is_within(path, view->working_folder)) {
        buffer_clear(&anchored);
        put_literal(&anchored, view->working_folder);
        words_add_format(patterns, "%s%s", buffer_string(&anchored), pattern);
    }
    return !is_hiding || hide_file(view, path, patterns, error);
}

bool patterns_make(const struct view *view, const struct words *written, bool is_hiding,
                   struct words *patterns, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < written->count; i++)
        ok = add_pattern(view, slice_of(written->items[i]), is_hiding, patterns, error);
    return ok;
}
