/*
 * A shim looks for a version in the working folder, in each folder above it, and in the home. If it
 * finds none it runs the system's program, so the sandbox needs those files too.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "sandbox/files/mise_config.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

enum {
    SIZE_LIMIT = 64 * 1024,
};

static const char plain_files[] =
    "{.tool-versions,.asdfrc,.nvmrc,.{go,java,node,python,ruby}-version,rust-toolchain{,.toml}}";
static const char mise_files[] = "{{,.}mise{,.*}.toml,{,.,.config/}mise/{config*,conf.d/*}.toml,"
                                 ".config/mise.toml}";

static bool add_file(struct view *view, const char *path, const char *target, bool is_for_mise,
                     struct error *error)
{
    SCOPED_STRING source = view_is_taken(view, target) ? NULL : view_resolve_fixed(view, path);
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer reduced = {0};
    struct error ignored;
    /* A link may lead into a folder of dotfiles, but not to a file of another kind. */
    if (!source || !(is_for_mise || strstr(path_name(source), path_name(path) + 1)) ||
        !file_read_regular(source, SIZE_LIMIT, &text, &ignored))
        return true;
    if (is_for_mise)
        mise_config_reduce(buffer_slice(&text), &reduced);
    if (!view_add_text(view, ENTRY_OVERLAY, target, buffer_slice(is_for_mise ? &reduced : &text),
                       error))
        return false;
    /* This has its mount point checked for links. */
    view->entries[view->count - 1].origin = ORIGIN_PROGRAMS;
    return true;
}

/* A mount leaves an empty file in the sandbox's home, which pyenv takes to mean the system's. */
static void remove_mount_points(const struct view *view, const char *folder)
{
    const struct view_entry *home = view_find_home(view);
    const char *below = folder + strlen(home->target);
    SCOPED_DESCRIPTOR inside = path_open(home->descriptor, *below ? below : "/", O_PATH);
    SCOPED(globfree) glob_t matches = {0};
    if (inside >= 0)
        view_glob(descriptor_path(inside).text, plain_files, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *name = path_name(matches.gl_pathv[i]);
        struct stat status;
        if (fstatat(inside, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_size == 0 &&
            access(PATH("%s/%s", folder, name), F_OK) < 0)
            unlinkat(inside, name, 0);
    }
}

static bool add_matches(struct view *view, const char *folder, const char *pattern,
                        const char *target, struct error *error)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(folder, pattern, &matches);
    bool ok = true;
    for (size_t i = 0; ok && i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        ok = add_file(view, path, PATH("%s%s", target, path + strlen(folder)),
                      pattern != plain_files, error);
    }
    return ok;
}

static bool add_folder(struct view *view, const char *folder, struct error *error)
{
    if (path_is_within(folder, view->home))
        remove_mount_points(view, folder);
    return add_matches(view, folder, plain_files, folder, error) &&
           add_matches(view, folder, mise_files, folder, error);
}

/* Inside, no variable moves them from their usual place. */
static bool add_mise_settings(struct view *view, struct error *error)
{
    const char *pattern = "{config*,conf.d/*}.toml";
    const char *file = getenv("MISE_GLOBAL_CONFIG_FILE");
    const char *folder = getenv("MISE_CONFIG_DIR");
    const char *base = getenv("XDG_CONFIG_HOME");
    SCOPED_STRING usual = format_string("%s/.config/mise", view->home);
    return (!file || add_file(view, file, PATH("%s/config.toml", usual), true, error)) &&
           (!folder || add_matches(view, folder, pattern, usual, error)) &&
           (!base || add_matches(view, PATH("%s/mise", base), pattern, usual, error)) &&
           add_matches(view, "/etc/mise", pattern, "/etc/mise", error);
}

bool view_add_versions(struct view *view, struct error *error)
{
    bool ok = add_mise_settings(view, error) && add_folder(view, view->home, error);
    SCOPED_STRING folder = copy_string(view->working_folder);
    for (char *slash; ok && (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        ok = strcmp(folder, view->home) == 0 || add_folder(view, folder, error);
    }
    return ok;
}
