#include "sandbox/workspace/git/copy.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/settings.h"
#include "sandbox/workspace/rules.h"

enum {
    TEXT_LIMIT = 256 * 1024 * 1024,
    SCRIPT_LIMIT = 64 * 1024,
};

/* Patterns for fnmatch(3), with FNM_EXTMATCH. The rest of a git folder may hold keys. */
#define COPIED_NAMES                                                                               \
    "@(*HEAD|refs|packed-refs|reftable|shallow|commondir|gitdir|locked|hooks|info|MERGE_*|"        \
    "AUTO_MERGE|SQUASH_MSG|BISECT_*|rebase-merge|rebase-apply|sequencer)"
#define INTERPRETERS "@(.|source|?(ba|da|k|z)sh|fish|python*|perl|ruby|php|node|deno|bun|tsx)"
#define INDEX_NAMES "@(index|sharedindex.*)"

struct copying {
    struct plan *plan;
    const char *tree; /* where git runs the programs that its settings name */
    struct buffer *user;
    struct buffer local;
    struct buffer worktree;
    struct arena arena;
};

static const char *locate(struct copying *copying, const char *folder, struct slice path)
{
    const char *home = getenv("HOME");
    if (home && slice_starts_with(path, SLICE("~/")))
        return arena_format(&copying->arena, "%s%.*s", home, SLICE_PRINT(slice_drop(path, 1)));
    bool is_absolute = slice_starts_with(path, SLICE("/"));
    return arena_format(&copying->arena, "%s/%.*s", is_absolute ? "" : folder, SLICE_PRINT(path));
}

/*
 * Holds each file of the shared folders that a word of a command names. In a hook, which may name
 * any source file, only programs and scripts count. In a setting so does a path that has yet to be
 * made.
 */
static bool hold_named_files(struct copying *copying, const char *text, bool is_hook,
                             struct error *error)
{
    static const char separators[] = " \t\r\n;|&<>()'\"`!=";
    bool ok = true;
    bool is_run = false; /* by an interpreter that has just been named */
    for (; ok && *(text += strspn(text, separators)); text += strcspn(text, separators)) {
        struct slice word = slice_bytes(text, strcspn(text, separators));
        /* As in "$(git rev-parse --show-toplevel)/check" or "$ROOT/check". */
        struct slice relative = slice_drop(word, slice_find(word, '/') + 1);
        const char *paths[] = {locate(copying, copying->tree, word),
                               locate(copying, copying->tree, relative)};
        for (size_t i = 0; ok && i < (strchr("$/", *text) ? 2U : 1U); i++) {
            struct stat status;
            bool is_wanted =
                stat(paths[i], &status) == 0
                    ? S_ISREG(status.st_mode) && (!is_hook || is_run || status.st_mode & S_IXUSR)
                    : !is_hook && !i && slice_has(word, '/') && !slice_has(word, ':');
            ok = !is_wanted || rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, paths[i], error);
        }
        if (!strchr("-$", *text))
            is_run = fnmatch(INTERPRETERS, path_name(paths[0]), FNM_EXTMATCH) == 0;
    }
    return ok;
}

static bool hold_hooks(struct copying *copying, const char *folder, struct error *error)
{
    SCOPED_STRING canonical = realpath(folder, NULL);
    SCOPED(words_free) struct words hooks = {0};
    if (canonical)
        tree_list(copying->plan->host, canonical, &hooks);
    /* Hooks at the top of the work tree are held by their own names, and not with all of it. */
    bool is_top = canonical && path_is_within(copying->tree, canonical);
    bool ok = is_top ? plan_add(copying->plan, PLAN_HOOK_FOLDERS, canonical, error)
                     : rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, folder, error);
    for (size_t i = 0; ok && i < hooks.count; i++) {
        const char *hook = hooks.items[i];
        SCOPED(buffer_free) struct buffer script = {0};
        struct error ignored;
        if (!is_hook_name(path_name(hook)))
            continue;
        ok = rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, hook, error);
        if (ok && file_read_regular(hook, SCRIPT_LIMIT, &script, &ignored))
            ok = hold_named_files(copying, buffer_string(&script), true, error);
    }
    return ok;
}

static bool hold_for_setting(struct copying *copying, const char *file, const char *key,
                             const char *value, struct error *error)
{
    if (strcmp(key, "core.hookspath") == 0)
        return hold_hooks(copying, locate(copying, copying->tree, slice_of(value)), error);
    if (strcmp(key, "init.templatedir") == 0 && *value)
        return rules_add_held(copying->plan, PLAN_HELD_FOR_GIT,
                              locate(copying, copying->tree, slice_of(value)), error);
    if (fnmatch("include?(if.*).path", key, FNM_EXTMATCH) == 0 && *value) {
        const char *folder =
            arena_format(&copying->arena, "%.*s", (int)(path_name(file) - file), file);
        return rules_add_held(copying->plan, PLAN_HELD_FOR_GIT,
                              locate(copying, folder, slice_of(value)), error);
    }
    return setting_is_shown(key, value, true) || hold_named_files(copying, value, false, error);
}

static bool copy_user_ignores(struct copying *copying, const char *path, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    /* Held, so that the command cannot make it a link to a key for the next run to read. */
    return rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, path, error) &&
           (!file_read_regular(path, TEXT_LIMIT, &text, &ignored) ||
            tree_write(copying->plan->run, USER_IGNORE_FILE, buffer_slice(&text), error));
}

static bool hold_hooks_everywhere(struct plan *plan, const char *relative, struct error *error)
{
    SCOPED_STRING joined = format_string("/%s", relative);
    SCOPED_STRING pattern = path_normalize(joined);
    return pattern[1] ? plan_add(plan, PLAN_HOOK_PATTERNS, pattern + 1, error)
                      : plan_add(plan, PLAN_HOOK_FOLDERS, "/", error);
}

static bool take_setting(struct copying *copying, struct slice scope, const char *file,
                         struct slice entry, struct error *error)
{
    struct slice name;
    struct slice rest;
    const char *value =
        slice_cut(entry, '\n', &name, &rest) ? entry.data + name.length + 1 : "true";
    const char *key = arena_copy(&copying->arena, name).data;
    struct buffer *config = slice_is(scope, "local")      ? &copying->local
                            : slice_is(scope, "worktree") ? &copying->worktree
                                                          : copying->user;
    bool is_users = config == copying->user;
    if (config && setting_is_shown(key, value, !is_users)) {
        SCOPED(buffer_free) struct buffer masked = {0};
        mask_logins(&copying->plan->masker, file, slice_of(value), &masked);
        setting_write(config, key, buffer_slice(&masked));
    }
    /* It holds for repositories that have yet to be made too. */
    if (is_users && strcmp(key, "core.hookspath") == 0 && !strchr("/~", *value) &&
        !hold_hooks_everywhere(copying->plan, value, error))
        return false;
    if (config && is_users && strcmp(key, "core.excludesfile") == 0 &&
        !copy_user_ignores(copying, locate(copying, copying->tree, slice_of(value)), error))
        return false;
    return rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, file, error) &&
           hold_for_setting(copying, file, key, value, error);
}

static bool hold_user_files(struct copying *copying, struct error *error)
{
    const char *chosen = getenv("XDG_CONFIG_HOME");
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    const char *folder =
        chosen && *chosen == '/' ? chosen : locate(copying, "", SLICE("~/.config"));
    return rules_add_held(copying->plan, PLAN_HELD_FOR_GIT,
                          locate(copying, "", SLICE("~/.gitconfig")), error) &&
           (!global || *global != '/' ||
            rules_add_held(copying->plan, PLAN_HELD_FOR_GIT, global, error)) &&
           rules_add_held(copying->plan, PLAN_HELD_FOR_GIT,
                          arena_format(&copying->arena, "%s/git", folder), error) &&
           copy_user_ignores(copying, arena_format(&copying->arena, "%s/git/ignore", folder),
                             error);
}

static bool read_settings(struct copying *copying, const char *git_folder, struct error *error)
{
    SCOPED(buffer_free) struct buffer output = {0};
    const char *flag = arena_format(&copying->arena, "--git-dir=%s", git_folder);
    bool ok = (!copying->user || hold_user_files(copying, error)) &&
              git_ask_host(GIT_WORDS(flag, "--work-tree=/", "config", "--list", "-z",
                                     "--show-scope", "--show-origin"),
                           &output, error);
    struct slice rest = buffer_slice(&output);
    for (struct slice scope, origin, entry; ok && slice_next(&rest, '\0', &scope);) {
        ok = (slice_next(&rest, '\0', &origin) && slice_has(rest, '\0') &&
              slice_next(&rest, '\0', &entry) && slice_starts_with(origin, SLICE("file:"))) ||
             error_set(error, "git listed its settings in a form that keyhole does not know");
        ok = ok &&
             take_setting(copying, scope, locate(copying, "", slice_drop(origin, 5)), entry, error);
    }
    return ok;
}

static bool finish(struct copying *copying, bool ok)
{
    buffer_free(&copying->worktree);
    buffer_free(&copying->local);
    arena_free(&copying->arena);
    return ok;
}

bool git_read_surroundings(struct plan *plan, const char *folder, struct buffer *user,
                           struct error *error)
{
    SCOPED_STRING top = repository_find_top(folder);
    struct copying copying = {.plan = plan, .tree = top ? top : folder, .user = user};
    struct repository repository;
    bool ok =
        top && repository_find(top, &copying.arena, &repository)
            ? read_settings(&copying, repository.worktree, error) &&
                  hold_hooks(&copying, arena_format(&copying.arena, "%s/hooks", repository.common),
                             error)
            : !user || read_settings(&copying, "/dev/null", error);
    return finish(&copying, ok);
}

/* A reflog repeats what was typed, as in `git pull https://x:TOKEN@host/a.git`. */
static bool copy_masked(struct copying *copying, const char *path, struct error *error)
{
    struct plan *plan = copying->plan;
    SCOPED(words_free) struct words paths = {0};
    tree_list_all(plan->host, path, &paths);
    bool ok = true;
    for (size_t i = 0; ok && i < paths.count; i++) {
        SCOPED(buffer_free) struct buffer text = {0};
        SCOPED(buffer_free) struct buffer masked = {0};
        struct error gone;
        if (tree_type(plan->host, paths.items[i]) == S_IFREG &&
            tree_read(plan->host, paths.items[i], TEXT_LIMIT, &text, &gone)) {
            mask_logins(&plan->masker, paths.items[i], buffer_slice(&text), &masked);
            ok = tree_write(plan->base, paths.items[i], buffer_slice(&masked), error);
        }
    }
    return ok;
}

/*
 * The order of the names puts refs before packed-refs, so that no ref is missed if the host's git
 * packs it meanwhile. A lock that the host's git holds just now is not the command's to wait for.
 */
static bool copy_parts(struct copying *copying, const char *folder, const char *pattern,
                       struct error *error)
{
    struct plan *plan = copying->plan;
    SCOPED(words_free) struct words paths = {0};
    tree_list(plan->host, folder, &paths);
    words_sort(&paths);
    bool ok = tree_make_folder(plan->base, folder, plan->host, error);
    for (size_t i = paths.count; ok && i-- > 0;) {
        const char *path = paths.items[i];
        if (fnmatch("@(logs|FETCH_HEAD|MERGE_MSG)", path_name(path), FNM_EXTMATCH) == 0)
            ok = copy_masked(copying, path, error);
        else if (fnmatch(pattern, path_name(path), FNM_EXTMATCH) == 0 &&
                 !slice_ends_with(slice_of(path), SLICE(".lock")))
            ok = tree_copy(plan->host, path, plan->base, path, false, error);
    }
    return ok;
}

/* Other work trees are out of sight, and the lock keeps git from taking them for deleted. */
static bool copy_worktrees(struct copying *copying, const char *common, struct error *error)
{
    SCOPED(words_free) struct words folders = {0};
    tree_list(copying->plan->host, PATH("%s/worktrees", common), &folders);
    bool ok = true;
    for (size_t i = 0; ok && i < folders.count; i++) {
        ok = copy_parts(copying, folders.items[i], "@(HEAD|commondir|gitdir|reftable)", error) &&
             tree_write(copying->plan->base, PATH("%s/locked", folders.items[i]),
                        SLICE("outside the sandbox\n"), error);
    }
    return ok;
}

static bool borrow_objects(struct copying *copying, const char *common, struct error *error)
{
    struct plan *plan = copying->plan;
    const char *objects = arena_format(&copying->arena, "%s/objects", common);
    SCOPED(words_free) struct words folders = {0};
    SCOPED(buffer_free) struct buffer lines = {0};
    git_list_objects(objects, &folders);
    bool ok = true;
    for (size_t i = 0; ok && i < folders.count; i++) {
        buffer_printf(&lines, HOST_OBJECTS "%s\n", folders.items[i]);
        ok = plan_add(plan, PLAN_OBJECTS, folders.items[i], error);
    }
    return ok && tree_make_folder(plan->base, PATH("%s/pack", objects), plan->host, error) &&
           tree_write(plan->base, PATH("%s/info/alternates", objects), buffer_slice(&lines), error);
}

static bool copy_common(struct copying *copying, const char *common, struct error *error)
{
    struct plan *plan = copying->plan;
    const char *layer = plan_find_layer(plan, common);
    bool is_inside = layer && strcmp(layer, common) != 0;
    return copy_parts(copying, common, COPIED_NAMES, error) &&
           copy_worktrees(copying, common, error) && borrow_objects(copying, common, error) &&
           tree_write(plan->base, PATH("%s/config", common), buffer_slice(&copying->local),
                      error) &&
           hold_hooks(copying, arena_format(&copying->arena, "%s/hooks", common), error) &&
           (is_inside ? tree_set_opaque(plan->base, common) ||
                            error_system(error, "the state folder takes no extended attributes")
                      : plan_add(plan, PLAN_PRIVATE_LAYERS, common, error)) &&
           plan_add(plan, PLAN_REPOSITORIES, common, error);
}

static bool copy_worktree(struct copying *copying, const struct repository *repository,
                          struct error *error)
{
    struct plan *plan = copying->plan;
    const char *folder = repository->worktree;
    bool is_linked = strcmp(folder, repository->common) != 0;
    if (is_linked)
        tree_remove(plan->base, folder);
    return (!is_linked || copy_parts(copying, folder, COPIED_NAMES, error)) &&
           copy_parts(copying, folder, INDEX_NAMES, error) &&
           tree_copy(plan->base, arena_format(&copying->arena, "%s/HEAD", folder), plan->run,
                     arena_format(&copying->arena, FIRST_HEADS_FOLDER "%s/HEAD", folder), true,
                     error) &&
           (!buffer_length(&copying->worktree) ||
            tree_write(plan->base, PATH("%s/config.worktree", folder),
                       buffer_slice(&copying->worktree), error)) &&
           plan_add(plan, PLAN_WORKTREES, folder, error) &&
           (!repository->tree || plan_add_work_tree(plan, folder, repository->tree, error));
}

bool git_copy(struct plan *plan, const struct repository *repository, struct buffer *user,
              struct error *error)
{
    const char *tree = repository->tree ? repository->tree : repository->common;
    struct copying copying = {.plan = plan, .tree = tree, .user = user};
    bool ok = read_settings(&copying, repository->worktree, error) &&
              (words_have(&plan->lists[PLAN_REPOSITORIES], repository->common) ||
               copy_common(&copying, repository->common, error)) &&
              copy_worktree(&copying, repository, error);
    return finish(&copying, ok);
}
