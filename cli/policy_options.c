#include "cli/policy_options.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/state.h"
#include "lib/base/file.h"

#define POLICY_FILE_LIMIT ((size_t)16 << 20)

bool policy_options_take(struct policy_options *options, struct arguments *arguments)
{
    const char *value = NULL;
    if (arguments_value(arguments, "-c", &value)) {
        /* Letting the last one win would drop the other's deny rules. */
        if (options->file)
            arguments_fail(arguments, "-c is given twice; name one policy");
        options->file = value;
        return true;
    }
    if (arguments_value(arguments, "--allow", &value)) {
        options->allow =
            resize_array(options->allow, options->allow_count + 1, sizeof *options->allow);
        options->allow[options->allow_count++] = slice_of(value);
        return true;
    }
    if (arguments_value(arguments, "--preset", &value))
        arguments_fail(arguments, "--preset is not supported by this version; use --allow or -c");
    return false;
}

void policy_options_free(struct policy_options *options)
{
    free(options->allow);
    *options = (struct policy_options){0};
}

/* Takes a string from the heap, or null. */
static struct slice adopt(struct arena *arena, char *string)
{
    struct slice copy = arena_copy(arena, slice_of(string));
    free(string);
    return copy;
}

/* Sets the policy's name, folder and absolute path from the name of its file. */
static bool locate(const char *file, struct loaded_policy *loaded, struct error *error)
{
    struct arena *arena = &loaded->arena;
    const char *slash = strrchr(file, '/');
    const char *base = slash ? slash + 1 : file;
    const char *dot = strrchr(base, '.');
    size_t name_length = dot && dot > base ? (size_t)(dot - base) : strlen(base);

    struct slice written = arena_copy(arena, slice_bytes(file, (size_t)(base - file)));
    char *resolved = realpath(slash ? written.data : ".", NULL);
    if (!resolved)
        return error_system(error, "cannot find the folder of %s", file);
    struct slice folder = adopt(arena, resolved);

    loaded->source.file = arena_copy(arena, slice_of(file));
    loaded->source.name = arena_copy(arena, slice_bytes(base, name_length));
    loaded->source.folder = folder;
    loaded->path =
        adopt(arena, format_string("%s/%s", folder.length > 1 ? folder.data : "", base)).data;
    return true;
}

static bool read_source(const char *file, struct loaded_policy *loaded, struct error *error)
{
    struct buffer text = {0};
    bool read = file_read(file, POLICY_FILE_LIMIT, &text, error) && locate(file, loaded, error);
    if (read)
        loaded->source.text = arena_copy(&loaded->arena, buffer_slice(&text));
    buffer_free(&text);
    return read;
}

/* Only a policy that is surely absent counts as empty: an unreadable one may hold deny rules. */
static bool read_default_source(struct loaded_policy *loaded, struct error *error)
{
    char *file = default_policy_path(error);
    if (!file)
        return false;
    struct stat status;
    bool is_absent = lstat(file, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
    bool read = is_absent || read_source(file, loaded, error);
    free(file);
    return read;
}

bool policy_load(const struct policy_options *options, const uint8_t *seed,
                 struct loaded_policy *loaded, struct error *error)
{
    *loaded = (struct loaded_policy){.source = {.name = SLICE("default")}};
    struct policy_source *source = &loaded->source;
    if (options->file ? !read_source(options->file, loaded, error)
                      : !read_default_source(loaded, error))
        return false;

    /* Having no home is an error only for a policy that uses ~/, and the parser says so. */
    struct error ignored;
    source->home = adopt(&loaded->arena, home_folder(&ignored));

    struct slice *allow = arena_array(&loaded->arena, options->allow_count, sizeof *allow);
    for (size_t i = 0; i < options->allow_count; i++)
        allow[i] = arena_copy(&loaded->arena, options->allow[i]);
    source->allow = allow;
    source->allow_count = options->allow_count;
    if (seed)
        memcpy(source->seed, seed, sizeof source->seed);

    loaded->policy = policy_parse(source, error);
    return loaded->policy != NULL;
}

void loaded_policy_free(struct loaded_policy *loaded)
{
    policy_free(loaded->policy);
    arena_free(&loaded->arena);
    *loaded = (struct loaded_policy){0};
}
