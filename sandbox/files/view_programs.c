/*
 * The part of the view that nobody asked for by name: programs under the user's home, in /opt and
 * on PATH. So what is doubtful is left out, and does not stop the run.
 */
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/path.h"
#include "sandbox/files/search_path.h"
#include "sandbox/files/toolchains.h"
#include "sandbox/files/view.h"

enum {
    CHAIN_LIMIT = 8, /* of links from a name on PATH to its program */
};

/* Every user can read these, and each package needs others from anywhere in its store. */
static const char *const stores[] = {"/nix/store", "/gnu/store"};

/* Folders under the home whose links may lead to a program anywhere. */
static const char linked_programs[] = "{.local/bin,bin}/*";

static bool holds(const char *source, const char *path)
{
    SCOPED_STRING canonical = path ? realpath(path, NULL) : NULL;
    return canonical && path_is_within(canonical, source);
}

/* Programs keep their logins in the data folder, which a link may have put beside a bin folder. */
static bool is_harmless(const struct view_options *options, const struct view *view,
                        const char *source)
{
    return !holds(source, getenv("XDG_DATA_HOME")) &&
           !holds(source, PATH("%s/.local/share", view->home)) &&
           !path_is_within(view->home, source) && !path_is_within(options->state_folder, source) &&
           !path_is_within(source, options->state_folder) && !path_is_within(source, "/etc");
}

static void add(struct view *view, const struct view_options *options, const char *source,
                const char *target)
{
    struct error ignored;
    if (view_is_taken(view, target) || !is_harmless(options, view, source))
        return;
    const struct view_entry *entry =
        view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_PROGRAMS, source, target, &ignored);
    if (entry && (strcmp(entry->source, source) != 0 ||
                  !(S_ISDIR(entry->status.st_mode) || S_ISREG(entry->status.st_mode))))
        view_entry_free(&view->entries[--view->count]);
}

/* A part may be a link to a folder of its own name, as ~/.local/bin is to ~/dotfiles/bin. */
static void add_part(struct view *view, const struct view_options *options, const char *path)
{
    SCOPED_STRING source = view_resolve_fixed(view, path);
    if (source && strcmp(strrchr(source, '/'), strrchr(path, '/')) == 0)
        add(view, options, source, path);
}

/* `root` is canonical. A part that is a link could lead anywhere. */
static void add_installed(struct view *view, const struct view_options *options, const char *root)
{
    SCOPED(words_free) struct words parts = {0};
    if (!path_is_within(view->home, root) && !view_is_taken(view, root))
        toolchain_list_parts(root, &parts);
    for (size_t i = 0; i < parts.count; i++) {
        SCOPED_STRING source = view_resolve_fixed(view, parts.items[i]);
        if (source && strcmp(source, parts.items[i]) == 0)
            add(view, options, source, source);
    }
}

static void add_versions(struct view *view, const struct view_options *options, const char *root,
                         const char *pattern)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(root, pattern, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        SCOPED_STRING version = path_is_link(path) ? NULL : view_resolve_fixed(view, path);
        if (!version)
            continue;
        add_installed(view, options, version);
        view_name_programs(view, path);
    }
}

static void add_toolchain(struct view *view, const struct view_options *options,
                          const struct toolchain *toolchain)
{
    SCOPED_STRING chosen = toolchain_chosen_root(toolchain);
    SCOPED_STRING root =
        chosen ? view_resolve_fixed(view, chosen)
               : format_string("%s%s%s", view->home, *toolchain->root ? "/" : "", toolchain->root);
    /* The variable's own spelling is the one in PATH and in the tool's scripts. */
    bool is_alias = root && chosen && path_is_within(chosen, view->home) && path_is_link(chosen);
    const char *spelled = is_alias ? chosen : root;
    SCOPED(globfree) glob_t matches = {0};
    if (!spelled || access(spelled, X_OK) < 0)
        return;
    view_glob(spelled, toolchain->parts, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        add_part(view, options, matches.gl_pathv[i]);
    if (toolchain->versions)
        add_versions(view, options, spelled, toolchain->versions);
}

/* The one file, and nothing that lies beside it. */
static void add_linked_programs(struct view *view, const struct view_options *options)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(view->home, linked_programs, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        SCOPED_STRING source =
            path_is_link(path) && view_is_taken(view, path) ? view_resolve_fixed(view, path) : NULL;
        if (source && is_program(source, true))
            add(view, options, source, source);
    }
}

static void add_packages(struct view *view, const struct view_options *options)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob("/opt", "*", &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        SCOPED_STRING source = view_resolve_fixed(view, path);
        struct stat status;
        if (source && path_is_within(source, "/opt") && stat(source, &status) == 0 &&
            S_ISDIR(status.st_mode) && (status.st_mode & S_IROTH))
            add(view, options, source, path);
    }
}

static const char *find_store(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        if (path_is_within(path, stores[i]))
            return stores[i];
    }
    return NULL;
}

/* Shows the toolchain that a folder of programs belongs to, if there is one. */
static void add_owner(struct view *view, const struct view_options *options, const char *folder)
{
    SCOPED_STRING source = view_shows(view, folder) ? NULL : realpath(folder, NULL);
    if (!source)
        return;
    const char *store = find_store(source);
    SCOPED_STRING root = toolchain_find_root(source);
    /* The next check takes many calls, and WSL puts dozens of slow folders on PATH. */
    if (!store && !root && !view_shows(view, source) && !view_has_within(view, source))
        return;
    SCOPED_STRING fixed = view_resolve_fixed(view, folder);
    if (!fixed || strcmp(fixed, source) != 0 || access(source, X_OK) < 0)
        return;
    if (store)
        add(view, options, store, store);
    /* A command can give its own folder any layout. */
    if (root && !view_was_worked_in(view, root))
        add_installed(view, options, root);
    if (!view_shows(view, source) && !view_has_within(view, source))
        return;

    /* Through a link such as "current", bin needs the lib that lies beside it. */
    SCOPED_STRING spelled = path_normalize(folder);
    SCOPED_STRING parent = path_parent(spelled);
    SCOPED_STRING prefix = realpath(parent, NULL);
    bool is_prefix = root && prefix && strcmp(prefix, root) == 0;
    view_copy_links(view, folder);
    if (!view_shows(view, folder))
        view_name_programs(view, is_prefix ? parent : spelled);
}

/* Follows a program that is a link, one link at a time, since each may be some toolchain's. */
static void add_destination(struct view *view, const struct view_options *options, const char *link)
{
    SCOPED_STRING end = view_shows(view, link) ? NULL : view_resolve_fixed(view, link);
    if (!end || !is_program(end, true))
        return;
    SCOPED_STRING step = copy_string(link);
    for (unsigned i = 0; step && i < CHAIN_LIMIT; i++) {
        SCOPED_STRING spelled = path_parent(step);
        SCOPED_STRING folder = realpath(spelled, NULL);
        add_owner(view, options, spelled);
        char next[PATH_MAX] = {0};
        bool is_link = folder && readlink(step, next, sizeof next - 1) > 0;
        free(step);
        step = is_link ? path_normalize(PATH("%s/%s", next[0] == '/' ? "" : folder, next)) : NULL;
    }
    /* A manager's shims are often links to its one binary. */
    if (is_program(end, false))
        add(view, options, end, end);
    view_copy_links(view, link);
}

static void add_search_path(struct view *view, const struct view_options *options)
{
    SCOPED(words_free) struct words folders = {0};
    for (struct slice rest = slice_of(getenv("PATH")), folder; slice_next(&rest, ':', &folder);) {
        if (slice_starts_with(folder, SLICE("/")))
            words_add(&folders, folder);
    }
    for (size_t i = 0; i < folders.count; i++)
        add_owner(view, options, folders.items[i]);
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        SCOPED(words_free) struct words links = {0};
        if (view_shows(view, folder) && !search_path_is_packaged(folder))
            search_path_list(folder, true, &links);
        for (size_t j = 0; j < links.count; j++)
            add_destination(view, options, PATH("%s/%s", folder, links.items[j]));
    }
    const char *java = getenv("JAVA_HOME");
    if (java && java[0] == '/')
        add_owner(view, options, PATH("%s/bin", java));
}

void view_add_programs(struct view *view, const struct view_options *options)
{
    /* PATH and the first lines of scripts spell the home as $HOME does. */
    view_copy_links(view, options->home);
    add_packages(view, options);
    for (size_t i = 0; i < toolchain_count; i++)
        add_toolchain(view, options, &toolchains[i]);
    add_search_path(view, options);
    add_linked_programs(view, options);
}
