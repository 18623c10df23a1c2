/* Finding a preset that is not built in: by name in the user's folder, or by its path. */
#include <errno.h>

#include "config/preset.h"

#define EXTENSION ".yaml"

enum {
    SIZE_LIMIT = 64 * 1024,
    NAME_LIMIT = 63,
};

static void refuse_unknown(const struct policy_source *source, struct slice name,
                           struct error *error)
{
    SCOPED(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < preset_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", presets[i].name);
    if (source->preset_folder.length)
        buffer_printf(&names,
                      ", each NAME" EXTENSION " in %s, and any path that ends in " EXTENSION,
                      source->preset_folder.data);
    /* What follows a colon may be the password of a URL that was given in place of a name. */
    error_format(error, "unknown preset \"%.*s\"; the presets are %s",
                 SLICE_PRINT(slice_take(name, size_min(slice_find(name, ':'), 40))),
                 buffer_string(&names));
}

static bool is_path(struct slice name)
{
    return slice_ends_with(name, SLICE(EXTENSION)) && !slice_has(name, ':');
}

/* Null if it can name no file. A relative path starts beside the file that has it. */
static const char *find_path(struct policy_draft *draft, struct slice name,
                             struct position position)
{
    const struct policy_source *source = draft->source;
    struct arena *arena = &draft->policy->arena;
    if (!is_path(name))
        return source->preset_folder.length && name.length && name.length <= NAME_LIMIT &&
                       slice_is_alphanumeric(name, "-_")
                   ? arena_format(arena, "%s/%.*s" EXTENSION, source->preset_folder.data,
                                  SLICE_PRINT(name))
                   : NULL;
    if (slice_starts_with(name, SLICE("~/")) && source->home.length)
        return arena_format(arena, "%.*s%.*s", SLICE_PRINT(source->home),
                            SLICE_PRINT(slice_drop(name, 1)));
    while (slice_starts_with(name, SLICE("./")) && name.data[2] != '/')
        name = slice_drop(name, 2);
    const char *slash = position.line && name.data[0] != '/' ? strrchr(position.file, '/') : NULL;
    return arena_format(arena, "%.*s%.*s", slash ? (int)(slash + 1 - position.file) : 0,
                        position.file, SLICE_PRINT(name));
}

static bool check_text(const char *path, struct slice text, struct error *error)
{
    if (!text.length || slice_has(text, '\0'))
        return error_set(error, "the preset %s is empty, or is not text", path);
    return slice_search(text, SLICE(REPOSITORY_TOKEN)) == text.length ||
           error_set(error,
                     "the preset %s has " REPOSITORY_TOKEN ", which only a built-in one may; "
                     "name the repository, or use {host}",
                     path);
}

const struct preset *preset_file_find(struct policy_draft *draft, struct slice name,
                                      struct position position, struct error *error)
{
    const struct policy_source *source = draft->source;
    const char *path = source->read_file ? find_path(draft, name, position) : NULL;
    for (const struct preset_use *use = draft->policy->presets; path && use; use = use->next) {
        if (use->preset->path && strcmp(use->preset->path, path) == 0)
            return use->preset;
    }
    SCOPED(buffer_free) struct buffer text = {0};
    errno = 0;
    if (!path || !source->read_file(path, SIZE_LIMIT, &text, error)) {
        if (!path || (errno == ENOENT && !is_path(name)))
            refuse_unknown(source, name, error);
        return NULL;
    }
    if (!check_text(path, buffer_slice(&text), error))
        return NULL;
    struct arena *arena = &draft->policy->arena;
    struct preset *preset = arena_array(arena, 1, sizeof *preset);
    *preset = (struct preset){arena_copy(arena, name).data,
                              arena_copy(arena, buffer_slice(&text)).data, path};
    return preset;
}
