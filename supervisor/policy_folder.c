#include "supervisor/policy_folder.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/base/file.h"

#define EXTENSION ".yaml"

bool policy_check_name(struct slice name, struct error *error)
{
    bool ok = name.length && name.length <= POLICY_NAME_LIMIT &&
              ascii_is_alphanumeric(name.data[0]) && slice_is_alphanumeric(name, "-_.");
    return ok || error_set(error,
                           "\"%.*s\" cannot name a policy; use up to %d letters, digits, '-', '_' "
                           "and '.', starting with a letter or digit",
                           SLICE_PRINT(name), POLICY_NAME_LIMIT);
}

static char *path_in(const char *folder, struct slice name, const char *extension)
{
    const char *slash = slice_ends_with(slice_of(folder), SLICE("/")) ? "" : "/";
    return format_string("%s%s%.*s%s", folder, slash, SLICE_PRINT(name), extension);
}

/* Links are followed, since a Kubernetes volume is made of them. A pipe would block. */
static bool check_regular(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_system(error, "%s", path);
    return S_ISREG(status.st_mode) || error_set(error, "%s is not a regular file", path);
}

bool policy_folder_load_one(const char *folder, struct slice name, const uint8_t *seed,
                            struct loaded_policy *loaded, struct error *error)
{
    *loaded = (struct loaded_policy){0};
    SCOPED_STRING path = path_in(folder, name, EXTENSION);
    return (policy_check_name(name, error) || error_wrap(error, "%s", path)) &&
           check_regular(path, error) &&
           policy_load(&(struct policy_options){.files = {path}, .file_count = 1}, seed, loaded,
                       error);
}

/* A subfolder may hold what the policies refer to. */
static bool pass_over(const char *folder, const char *file, struct words *notes,
                      struct error *error)
{
    const char *dot = strrchr(file, '.');
    SCOPED_STRING path = path_in(folder, slice_of(file), "");
    if (dot && (!strcasecmp(dot, ".yml") || !strcasecmp(dot, EXTENSION)))
        return error_set(error, "%s: a policy's file must end in " EXTENSION "; rename it", path);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        words_add_format(notes, "%s is not loaded, since it is not named NAME" EXTENSION, path);
    return true;
}

static bool take_file(const char *folder, const char *file, const uint8_t *seed,
                      struct policy_set *set, struct words *notes, struct error *error)
{
    if (!slice_ends_with(slice_of(file), SLICE(EXTENSION)))
        return pass_over(folder, file, notes, error);
    if (set->count > POLICY_FOLDER_LIMIT)
        return error_set(error, "%s has more than %d policies; share them between services", folder,
                         POLICY_FOLDER_LIMIT);
    struct slice name = slice_bytes(file, strlen(file) - strlen(EXTENSION));
    return policy_folder_load_one(folder, name, seed, policy_set_grow(set), error);
}

static void copy_dns(const struct policy *model, struct policy *policy)
{
    struct endpoint *dns = arena_array(&policy->arena, model->dns_count, sizeof *dns);
    policy->dns = memcpy(dns, model->dns, model->dns_count * sizeof *dns);
    policy->dns_count = model->dns_count;
}

/* A service has one resolver. Policies that name none get it, and so does the empty first one. */
static bool share_dns(struct policy_set *set, struct error *error)
{
    const struct loaded_policy *model = NULL;
    for (size_t i = 1; i < set->count; i++) {
        const struct loaded_policy *loaded = &set->each[i];
        if (!loaded->policy->dns_count)
            continue;
        if (!model)
            model = loaded;
        if (!policies_have_same_dns(model->policy, loaded->policy))
            return error_set(error, "%s: upstream.dns must be the same as in %s, or left out",
                             loaded->source.file.data, model->source.file.data);
    }
    set->each[0].source.name = SLICE("(none)");
    set->each[0].policy = policy_parse(&set->each[0].source, error);
    if (!set->each[0].policy)
        return false;
    for (size_t i = 0; model && i < set->count; i++) {
        if (!set->each[i].policy->dns_count)
            copy_dns(model->policy, set->each[i].policy);
    }
    return true;
}

bool policy_set_load(const struct policy_options *options, const uint8_t *seed,
                     struct policy_set *set, struct words *notes, struct error *error)
{
    const char *folder = options->folder;
    if (!folder)
        return policy_load(options, seed, policy_set_grow(set), error);
    REQUIRE(set->count == 0);
    SCOPED(words_free) struct words files = {0};
    if (!folder_list(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "", &files))
        return error_system(error, "cannot list the policies in %s", folder);
    words_sort(&files);
    policy_set_grow(set);
    for (size_t i = 0; i < files.count; i++) {
        if (files.items[i][0] != '.' && !take_file(folder, files.items[i], seed, set, notes, error))
            return false;
    }
    if (set->count == 1)
        return error_set(error, "%s has no policy; add a file named NAME" EXTENSION, folder);
    return share_dns(set, error);
}
