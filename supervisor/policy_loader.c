#include "supervisor/policy_loader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "config/policy.h"
#include "config/preset.h"
#include "config/state.h"
#include "credentials/store/update.h"
#include "lib/base/file.h"
#include "policy/login.h"
#include "supervisor/mirrors/mirrors.h"

enum {
    CA_FILE_LIMIT = 16 * 1024 * 1024
};

bool policy_options_check_rereadable(const struct policy_options *options, struct error *error)
{
    for (size_t i = 0; i < options->file_count; i++) {
        const char *file = options->files[i];
        struct stat status;
        if (stat(file, &status) == 0 && !S_ISREG(status.st_mode))
            return error_set(error, "%s is not a regular file, so it cannot be read again", file);
    }
    return true;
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
    SCOPED(buffer_free) struct buffer text = {0};
    if (!file_read(file, POLICY_FILE_LIMIT, &text, error) || !locate(file, loaded, error))
        return false;
    loaded->source.text = arena_copy(&loaded->arena, buffer_slice(&text));
    return true;
}

static bool read_sources(const struct policy_options *options, struct loaded_policy *loaded,
                         struct error *error)
{
    struct arena *arena = &loaded->arena;
    struct policy_layer *layers = arena_array(arena, options->file_count, sizeof *layers);
    loaded->source.layers = layers;
    if (!read_source(options->files[0], loaded, error))
        return false;
    for (size_t i = 1; i < options->file_count; i++) {
        SCOPED(loaded_policy_free) struct loaded_policy later = {0};
        if (!read_source(options->files[i], &later, error))
            return false;
        layers[loaded->source.layer_count++] = (struct policy_layer){
            arena_copy(arena, later.source.file), arena_copy(arena, later.source.text),
            arena_copy(arena, later.source.folder)};
    }
    return true;
}

/* Only a policy that is surely absent counts as empty: an unreadable one may hold deny rules. */
static bool read_default_source(struct loaded_policy *loaded, struct error *error)
{
    SCOPED_STRING file = default_policy_path(error);
    if (!file)
        return false;
    struct stat status;
    bool is_absent = lstat(file, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
    return is_absent || read_source(file, loaded, error);
}

/* Names are not encrypted, so this needs no key and reads no secret. */
static bool list_store(struct loaded_policy *loaded, struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    SCOPED_STRING state = NULL;
    if (!state_folder_find(&state, error) ||
        (state && !store_snapshot_take(state, &snapshot, error)))
        return false;
    size_t count = snapshot.contents.count;
    struct slice *names = arena_array(&loaded->arena, count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = arena_copy(&loaded->arena, snapshot.contents.entries[i].name);
    if (state)
        loaded->source.login_folder =
            slice_of(arena_format(&loaded->arena, "%s/" LOGIN_FOLDER, state));
    loaded->source.stored = names;
    loaded->source.stored_count = count;
    return true;
}

/* Only presets depend on what is stored and on git, so a policy with none leaves both alone. */
static bool parse(struct loaded_policy *loaded, struct checkout *checkout, bool is_offline,
                  struct error *error)
{
    loaded->policy = policy_parse(&loaded->source, error);
    if (!loaded->policy || !loaded->policy->presets)
        return loaded->policy != NULL;
    if (!list_store(loaded, error)) {
        if (!is_offline)
            return false;
        report("warning: %s; going on as if no secret were stored", error->message);
    }
    if (checkout && presets_take_repository(loaded->policy)) {
        checkout_read(checkout);
        loaded->source.origin = arena_copy(&loaded->arena, buffer_slice(&checkout->origin));
        loaded->source.checkout = arena_copy(&loaded->arena, buffer_slice(&checkout->ref));
    }
    policy_free(loaded->policy);
    loaded->policy = policy_parse(&loaded->source, error);
    return loaded->policy != NULL;
}

bool policy_load(const struct policy_options *options, const uint8_t *seed,
                 struct loaded_policy *loaded, struct error *error)
{
    *loaded = (struct loaded_policy){.source = {.name = SLICE("default")}};
    struct policy_source *source = &loaded->source;
    /* The default policy is for a machine that has its own keys, which a service's client lacks. */
    if (options->file_count ? !read_sources(options, loaded, error)
                            : !options->service && !read_default_source(loaded, error))
        return false;

    /* Having no home is an error only for a policy that uses ~/, and the parser says so. */
    struct error ignored;
    source->home = adopt(&loaded->arena, home_folder(&ignored));
    source->preset_folder = adopt(&loaded->arena, preset_folder_path(&ignored));
    source->read_file = file_read_regular;

    source->allow = options->allow;
    source->allow_count = options->allow_count;
    source->presets = options->presets;
    source->preset_count = options->preset_count;
    source->pushes = options->pushes;
    source->push_count = options->push_count;
    source->has_working_folder = options->checkout != NULL;
    source->find_hosts = mirrors_find;
    source->service = options->service;
    source->is_learning = options->is_learning;
    source->login_policy = options->login_policy;
    source->unknown = options->unknown;
    if (seed)
        memcpy(source->seed, seed, sizeof source->seed);
    return parse(loaded, options->checkout, !seed, error);
}

bool policy_read_ca_file(const struct policy *policy, struct buffer *roots, struct error *error)
{
    if (!policy->ca_file)
        return true;
    if (!file_read(policy->ca_file, CA_FILE_LIMIT, roots, error))
        return error_wrap(error, "upstream.ca_file");
    return buffer_length(roots) ||
           error_set(error, "upstream.ca_file: %s is empty", policy->ca_file);
}

void loaded_policy_free(struct loaded_policy *loaded)
{
    policy_free(loaded->policy);
    arena_free(&loaded->arena);
    *loaded = (struct loaded_policy){0};
}

void policy_list_preset_files(const struct policy *policy, struct words *files)
{
    for (const struct preset_use *use = policy->presets; use; use = use->next) {
        if (use->preset->path && !words_have(files, use->preset->path))
            WORDS_ADD(files, use->preset->path);
    }
}

struct loaded_policy *policy_set_grow(struct policy_set *set)
{
    set->each = resize_array(set->each, set->count + 1, sizeof *set->each);
    set->each[set->count] = (struct loaded_policy){0};
    return &set->each[set->count++];
}

void policy_set_free(struct policy_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        loaded_policy_free(&set->each[i]);
    free(set->each);
    *set = (struct policy_set){0};
}

bool policies_have_same_dns(const struct policy *a, const struct policy *b)
{
    bool same = a->dns_count == b->dns_count;
    for (size_t i = 0; same && i < a->dns_count; i++)
        same = endpoint_equal(&a->dns[i], &b->dns[i]);
    return same;
}
