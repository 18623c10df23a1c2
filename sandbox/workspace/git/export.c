#include "sandbox/workspace/git/export.h"

#include <fnmatch.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"

enum {
    NEW_REPOSITORY_LIMIT = 256,
};

/* Their config is moved aside, so that the git that reads their copy obeys ours. */
#define THEIR_CONFIG "/config.theirs"

const char *export_path(struct export *export, const char *copy, const char *file)
{
    return arena_format(&export->arena, "%s%s%s", export->plan->folder, copy, file);
}

static bool write_file(struct export *export, const char *copy, const char *file, const char *text,
                       struct error *error)
{
    return tree_write(export->plan->run, PATH("%s%s", copy, file), slice_of(text), error);
}

static bool has_setting(const struct values *settings, const char *key, const char *value)
{
    struct slice found = values_get(settings, key);
    return found.length && strcmp(found.data, value) == 0;
}

/* An empty repository that can hold their objects, for the host and to compare theirs with. */
static bool make_empty_base(struct export *export, struct error *error)
{
    static const char format[] = "[core]\n\trepositoryformatversion = %d\n\tfilemode = true\n"
                                 "\tbare = false\n\tlogallrefupdates = true\n%s";
    SCOPED(values_free) struct values settings = {0};
    struct error ignored;
    bool is_read = values_read(CHANGE_SETTING, export_path(export, EXPORT_THEIRS, THEIR_CONFIG),
                               &settings, &ignored);
    bool is_sha256 = is_read && has_setting(&settings, "extensions.objectformat", "sha256");
    bool has_reftable = has_setting(&settings, "extensions.refstorage", "reftable");

    const char *hash = is_sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "";
    const char *both = arena_format(&export->arena, "%s%s", hash,
                                    has_reftable ? "[extensions]\n\trefstorage = reftable\n" : "");
    int run = export->plan->run;
    struct content folder = {{.st_mode = S_IFDIR | 0755}, -1};
    bool ok = true;
    const char *const folders[] = {"", "/objects", "/objects/info", "/objects/pack", "/refs"};
    for (size_t i = 0; ok && i < COUNT_OF(folders); i++)
        ok = content_place(&folder, run, PATH(EXPORT_BASE "%s", folders[i]), NO_TREE, false, error);
    return ok &&
           write_file(export, EXPORT_BASE, "/HEAD", SYMBOLIC_PREFIX INITIAL_BRANCH "\n", error) &&
           write_file(export, EXPORT_BASE, "/config",
                      arena_format(&export->arena, format, is_sha256, hash), error) &&
           write_file(export, EXPORT_THEIRS, "/config",
                      arena_format(&export->arena, format, *both != '\0', both), error);
}

/* A clone of the project borrows objects as the project's copy does, and needs them all. */
static bool write_alternates(struct export *export, struct error *error)
{
    int run = export->plan->run;
    tree_remove(run, EXPORT_THEIRS "/objects/info");
    if (!export->is_new)
        return tree_copy(run, EXPORT_BASE "/objects/info", run, EXPORT_THEIRS "/objects/info",
                         false, error);
    SCOPED(buffer_free) struct buffer lines = {0};
    const struct words *objects = &export->plan->lists[PLAN_OBJECTS];
    for (size_t i = 0; i < objects->count; i++)
        buffer_printf(&lines, HOST_OBJECTS "%s\n", objects->items[i]);
    return write_file(export, EXPORT_THEIRS, "/objects/info/alternates", buffer_string(&lines),
                      error);
}

/* Their commondir and alternates would choose what the confined git is shown, so they go. */
static bool make_copies(struct export *export, struct error *error)
{
    struct plan *plan = export->plan;
    int run = plan->run;
    const char *folder = export->folder;
    tree_remove(run, "/export");
    bool ok = export->is_new || (tree_copy(plan->base, folder, run, EXPORT_BASE, true, error) &&
                                 tree_copy(plan->base, folder, run, EXPORT_THEIRS, true, error));
    ok = ok && tree_copy(plan->upper, folder, run, EXPORT_THEIRS, true, error);
    if (!ok || !is_git_folder(run, EXPORT_THEIRS))
        return ok;
    tree_remove(run, EXPORT_THEIRS "/commondir");
    tree_remove(run, EXPORT_THEIRS THEIR_CONFIG);
    return tree_copy(run, EXPORT_THEIRS "/config", run, EXPORT_THEIRS THEIR_CONFIG, true, error) &&
           tree_make_room(run, EXPORT_THEIRS "/config", NO_TREE, error) &&
           write_alternates(export, error) &&
           (export->is_new
                ? make_empty_base(export, error)
                : tree_copy(run, EXPORT_BASE "/config", run, EXPORT_THEIRS "/config", true, error));
}

/* The work trees that the command saw and has not removed, as what follows the common folder. */
static bool list_parts(struct export *export, struct words *parts, struct error *error)
{
    const struct words *worktrees = &export->plan->lists[PLAN_WORKTREES];
    if (export->is_new ? !export->is_foreign : words_have(worktrees, export->folder))
        WORDS_ADD(parts, "");
    size_t length = strlen(export->folder);
    bool ok = true;
    for (size_t i = 0; ok && !export->is_new && i < worktrees->count; i++) {
        const char *worktree = worktrees->items[i];
        const char *part = arena_format(&export->arena, "/worktrees/%s", path_name(worktree));
        const char *head = arena_format(&export->arena, EXPORT_THEIRS "%s/HEAD", part);
        if (!path_is_within(worktree, export->folder) || strcmp(worktree + length, part) != 0 ||
            !tree_type(export->plan->run, head))
            continue;
        WORDS_ADD(parts, part);
        const char *pointer = arena_format(&export->arena, "%s/commondir", part);
        ok = write_file(export, EXPORT_THEIRS, pointer, "../..\n", error) &&
             write_file(export, EXPORT_BASE, pointer, "../..\n", error);
    }
    return ok;
}

static bool export_creation(struct export *export, struct changes *changes, struct error *error)
{
    struct change change = {
        .kind = CHANGE_REPOSITORY,
        .path = export->folder,
        .after = {.mode = S_IFDIR, .blob = blob_new()},
    };
    return tree_copy(export->plan->run, EXPORT_BASE, changes->folder,
                     blob_path(change.after.blob).text, false, error) &&
           changes_put(changes, &change, error);
}

/* Settings that cannot be read must not cost the commits. */
static void export_all_settings(struct export *export, const struct words *parts)
{
    struct error error;
    bool ok = export_settings(export, "/config", THEIR_CONFIG, &error);
    for (size_t i = 0; ok && i < parts->count; i++) {
        const char *file = arena_format(&export->arena, "%s/config.worktree", parts->items[i]);
        ok = export_settings(export, file, file, &error);
    }
    if (!ok)
        words_add_format(export->result->notes, "left out git settings of %s: %s", export->folder,
                         error.message);
}

static bool export_parts(struct export *export, struct error *error)
{
    SCOPED(words_free) struct words parts = {0};
    bool is_created = export->is_new && !export->is_foreign;
    bool ok = list_parts(export, &parts, error) &&
              (!is_created || export_creation(export, export->result->changes, error)) &&
              export_values(export, &parts, error) && export_objects(export, error);
    if (ok && !export->is_foreign) {
        export_all_settings(export, &parts);
        ok = words_have(&parts, "") || export_files(export, "", error);
    }
    for (size_t i = 0; ok && i < parts.count; i++)
        ok = export_check_checkout(export, parts.items[i], error) &&
             export_files(export, parts.items[i], error);
    /* A second repository in the place of the host's can still bring the branch that HEAD names. */
    return ok && (!export->is_foreign || export_check_checkout(export, "", error));
}

/* Nothing of a repository comes back unless all of it does, but the command's work is not lost. */
static void rescue(struct export *export, const struct error *cause)
{
    struct export_result *result = export->result;
    for (size_t i = export->first_change; i < result->changes->count; i++)
        result->changes->items[i]->is_dropped = true;
    struct error error;
    const char *copy = arena_format(&export->arena, "%s%s", result->rescue, export->folder);
    int run = export->plan->run;
    int host = export->plan->host;
    bool is_kept =
        tree_type(run, EXPORT_THEIRS) && tree_copy(run, EXPORT_THEIRS, host, copy, true, &error);
    words_add_format(result->notes, "the command's work in %s was not taken over: %s%s%s",
                     export->folder, cause->message, is_kept ? "; an unchecked copy is in " : "",
                     is_kept ? copy : "");
}

static void export_repository(struct plan *plan, struct export_result *result, const char *folder,
                              bool is_new)
{
    struct export export = {plan, result, folder, is_new, .tips = {0}};
    export.is_foreign = is_new && is_git_folder(plan->host, folder);
    export.first_change = result->changes->count;
    struct error error;
    bool ok = make_copies(&export, &error);
    if (ok && !is_git_folder(plan->run, EXPORT_THEIRS))
        WORDS_ADD(&result->removed, folder);
    else if (!ok || !export_parts(&export, &error))
        rescue(&export, &error);
    buffer_free(&export.tips);
    arena_free(&export.arena);
}

static bool is_intact(const struct plan *plan, const char *folder)
{
    mode_t type = tree_type(plan->upper, folder);
    return (!type || (type == S_IFDIR && !tree_is_opaque(plan->upper, folder))) &&
           !plan_is_covered(plan, folder);
}

/* The nearest git folder above a path, as the length of its own; or 0. */
static size_t find_enclosing(const struct plan *plan, const struct words *new, const char *path)
{
    const char *layer = plan_find_layer(plan, path);
    SCOPED_STRING above = copy_string(path);
    size_t length = 0;
    for (char *slash; !length && (slash = strrchr(above, '/')) >= above + strlen(layer);) {
        *slash = '\0';
        if (words_have(&plan->lists[PLAN_REPOSITORIES], above) || words_have(new, above) ||
            strcmp(path_name(above), ".git") == 0 || is_git_folder(plan->host, above))
            length = strlen(above);
    }
    return length;
}

/* Where `git init`, `git clone` and `git submodule` put one. A bare one is held, as files. */
static bool is_usual_place(const struct plan *plan, const struct words *new, const char *folder)
{
    size_t enclosing = find_enclosing(plan, new, folder);
    if (!enclosing)
        return strcmp(path_name(folder), ".git") == 0;
    return fnmatch("?(/worktrees/+([!/]))/modules/*", folder + enclosing, FNM_EXTMATCH) == 0;
}

static void find_new(const struct plan *plan, struct words *folders)
{
    SCOPED(words_free) struct words paths = {0};
    tree_list_all(plan->upper, "/", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (strcmp(path_name(paths.items[i]), "HEAD") != 0)
            continue;
        SCOPED_STRING folder = path_parent(paths.items[i]);
        bool is_known = words_have(&plan->lists[PLAN_REPOSITORIES], folder);
        if (is_git_folder(plan->upper, folder) && plan_find_layer(plan, folder) &&
            (is_known ? !is_intact(plan, folder) : is_usual_place(plan, folders, folder)))
            WORDS_ADD(folders, folder);
    }
}

void git_export(struct plan *plan, struct export_result *result)
{
    const struct words *known = &plan->lists[PLAN_REPOSITORIES];
    for (size_t i = 0; i < known->count; i++) {
        if (!is_intact(plan, known->items[i]))
            WORDS_ADD(&result->removed, known->items[i]);
        else if (tree_type(plan->upper, known->items[i]))
            export_repository(plan, result, known->items[i], false);
    }
    SCOPED(words_free) struct words new = {0};
    find_new(plan, &new);
    for (size_t i = 0; i < size_min(new.count, NEW_REPOSITORY_LIMIT); i++)
        export_repository(plan, result, new.items[i], true);
    if (new.count > NEW_REPOSITORY_LIMIT)
        words_add_format(result->notes,
                         "left out the git folders of %zu new repositories, over the "
                         "limit of %d for one run",
                         new.count - NEW_REPOSITORY_LIMIT, NEW_REPOSITORY_LIMIT);
    tree_remove(plan->run, "/export");
}
