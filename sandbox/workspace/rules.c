#include "sandbox/workspace/rules.h"

#include <fnmatch.h>
#include <limits.h>
#include <strings.h>

#include "sandbox/files/path.h"
#include "sandbox/workspace/tree.h"

enum match {
    MATCH_NONE,
    MATCH_ON_THE_WAY, /* the path ended before the pattern did */
    MATCH_COVERED,
};

/* What git acts on in a folder that has a HEAD, whatever that folder is called. */
static const char *const git_names[] = {
    "branches",     "commondir", "config",    "config.worktree", "hooks",        "index",    "info",
    "logs",         "modules",   "objects",   "packed-refs",     "rebase-apply", "reftable", "refs",
    "rebase-merge", "remotes",   "sequencer", "shallow",         "worktrees",
};

static bool name_matches(struct slice pattern, struct slice name, int flags)
{
    /* Most names fail here, and this runs for each file that the command writes. */
    if (pattern.length && name.length && !strchr("*?[\\", pattern.data[0]) &&
        ascii_lower(pattern.data[0]) != ascii_lower(name.data[0]))
        return false;
    char pattern_text[PATH_MAX];
    char name_text[NAME_MAX + 1];
    return slice_to_string(pattern, pattern_text, sizeof pattern_text) &&
           slice_to_string(name, name_text, sizeof name_text) &&
           fnmatch(pattern_text, name_text, flags) == 0;
}

/* NOLINTBEGIN(misc-no-recursion): each call uses up a ** of the operator's pattern. */
static enum match match_anywhere(struct slice pattern, struct slice path, int flags);

static enum match match_here(struct slice pattern, struct slice path, int flags)
{
    for (struct slice part, name; slice_next(&pattern, '/', &part);) {
        if (slice_is(part, "**"))
            return match_anywhere(pattern, path, flags);
        if (!slice_next(&path, '/', &name))
            return MATCH_ON_THE_WAY;
        if (!name_matches(part, name, flags))
            return MATCH_NONE;
    }
    return MATCH_COVERED;
}

static enum match match_anywhere(struct slice pattern, struct slice path, int flags)
{
    enum match best = MATCH_NONE;
    for (struct slice name; path.length && best != MATCH_COVERED; slice_next(&path, '/', &name)) {
        enum match found = match_here(pattern, path, flags);
        best = found > best ? found : best;
    }
    return best;
}
/* NOLINTEND(misc-no-recursion) */

bool rules_match(const struct plan *plan, enum plan_list list, const char *path)
{
    const struct words *patterns = &plan->lists[list];
    const char *layer = patterns->count ? plan_find_layer(plan, path) : NULL;
    for (size_t i = 0; layer && i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        if ((pattern[0] == '/' ? match_here(slice_of(pattern), slice_of(path), 0)
                               : match_anywhere(slice_of(pattern), slice_of(path + strlen(layer)),
                                                0)) == MATCH_COVERED)
            return true;
    }
    return false;
}

bool rules_hide(const struct plan *plan, const char *path)
{
    return rules_match(plan, PLAN_HIDE, path) && !rules_match(plan, PLAN_REVEAL, path);
}

/* Only the part below the layer counts, so that a project can itself lie in such a folder. */
static bool is_in_package(const struct plan *plan, const char *path)
{
    const char *layer = plan_find_layer(plan, path);
    const char *below = layer ? path + strlen(layer) : path;
    return strstr(below, "/node_modules/") || strstr(below, "/site-packages/");
}

/*
 * A match may begin in the layer's own name, for `--share-rw ~/.claude`, but no higher up: agents
 * keep whole work trees under their own folders. git's lines match from the root.
 */
static enum match match_held_patterns(const struct plan *plan, const char *path)
{
    const char *layer = plan_find_layer(plan, path);
    struct slice below = slice_of(layer ? path + (path_name(layer) - layer) : path);
    bool is_package = is_in_package(plan, path);
    enum match best = MATCH_NONE;
    for (const char *const *line = held_patterns; *line && best != MATCH_COVERED; line++) {
        enum match found = MATCH_NONE;
        if (**line == '+')
            found = match_anywhere(slice_of(*line + 1), slice_of(path), FNM_CASEFOLD);
        else if (!is_package)
            found = match_anywhere(slice_of(*line), below, FNM_CASEFOLD);
        best = found > best ? found : best;
    }
    return best;
}

bool rules_name_held(const struct plan *plan, const char *path)
{
    return match_held_patterns(plan, path) != MATCH_NONE;
}

/* Where case does not count, git takes `head` for it too. That is an ordinary name elsewhere. */
static bool is_head(const struct plan *plan, const char *path)
{
    const char *name = path_name(path);
    struct slice folder = slice_bytes(path, (size_t)(name - 1 - path));
    return strcmp(name, "HEAD") == 0 ||
           (strcasecmp(name, "HEAD") == 0 && tree_type_in(plan->host, folder, "refs"));
}

/* HEAD itself is always held, so only a folder that has one on the host can become a repository. */
static bool is_in_bare_repository(const struct plan *plan, const char *path)
{
    struct slice rest = slice_of(path + 1);
    for (struct slice name; slice_next(&rest, '/', &name);) {
        struct slice folder = slice_bytes(path, (size_t)(name.data - 1 - path));
        for (size_t i = 0; i < COUNT_OF(git_names); i++) {
            if (slice_equal_fold(name, slice_of(git_names[i])) &&
                (tree_type_in(plan->host, folder, "HEAD") ||
                 (tree_type_in(plan->upper, folder, "HEAD") &&
                  tree_type_in(plan->upper, folder, "refs"))))
                return true;
        }
    }
    return false;
}

static bool is_on_the_way_to_held(const struct plan *plan, const char *path)
{
    const struct words *steps = &plan->lists[PLAN_HELD_STEPS];
    for (size_t i = 0; i < steps->count; i++) {
        if (strcasecmp(steps->items[i], path) == 0)
            return true;
    }
    return false;
}

static bool is_under(const struct plan *plan, enum plan_list list, const char *path)
{
    const struct words *held = &plan->lists[list];
    for (size_t i = 0; i < held->count; i++) {
        size_t length = strlen(held->items[i]);
        if (strncasecmp(path, held->items[i], length) == 0 &&
            (!path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

bool is_hook_name(const char *name)
{
    return fnmatch(
               "@(pre-*|post-*|*-msg|update|proc-receive|push-to-checkout|reference-transaction|"
               "sendemail-validate|fsmonitor-*|p4-*)",
               name, FNM_EXTMATCH | FNM_CASEFOLD) == 0 &&
           !strchr(name, '.');
}

static bool is_named_by_settings(const struct plan *plan, const char *path)
{
    return is_under(plan, PLAN_HELD_FOR_GIT, path) || rules_match(plan, PLAN_HOOK_PATTERNS, path) ||
           (path_find_folder(&plan->lists[PLAN_HOOK_FOLDERS], path) &&
            is_hook_name(path_name(path)));
}

bool rules_git_acts_on(const struct plan *plan, const char *path, bool is_link)
{
    const char *name = path_name(path);
    return is_named_by_settings(plan, path) || (is_link && is_on_the_way_to_held(plan, path)) ||
           strcasecmp(name, ".gitmodules") == 0 || strcasecmp(name, ".lfsconfig") == 0;
}

/* A folder on the way to a held file is harmless, but a link there decides what that file is. */
bool rules_hold(const struct plan *plan, const char *path, mode_t old, mode_t new)
{
    enum match match = match_held_patterns(plan, path);
    if (match == MATCH_COVERED || is_under(plan, PLAN_HELD, path) ||
        is_named_by_settings(plan, path) || is_head(plan, path) ||
        is_in_bare_repository(plan, path))
        return true;
    return (S_ISLNK(old) || S_ISLNK(new)) &&
           (match == MATCH_ON_THE_WAY || is_on_the_way_to_held(plan, path) ||
            is_attributes_file(path));
}

bool is_attributes_file(const char *path)
{
    return strcasecmp(path_name(path), ".gitattributes") == 0;
}

bool attributes_name_driver(struct slice contents)
{
    static const char *const settings[] = {"filter=", "diff=", "merge="};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (slice_search(contents, slice_of(settings[i])) < contents.length)
            return true;
    }
    return false;
}

bool rules_add_held(struct plan *plan, enum plan_list list, const char *path, struct error *error)
{
    SCOPED(words_free) struct words steps = {0};
    struct error loop; /* The links of a loop are held, and it leads nowhere. */
    bool has_end = path_trace(path, &steps, &loop);
    bool ok = true;
    for (size_t i = 0; ok && i < steps.count; i++) {
        bool is_end = has_end && i + 1 == steps.count;
        /* A path above a layer holds all of it: the layer lies in a folder of hooks, say. */
        if (is_end || plan_find_layer(plan, steps.items[i]))
            ok = plan_add(plan, is_end ? list : PLAN_HELD_STEPS, steps.items[i], error);
    }
    return ok;
}
