/*
 * The part of the view that nobody asked for by name: programs under the user's home and in /opt.
 * So what is doubtful is left out, and does not stop the run.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/path.h"
#include "sandbox/files/toolchains.h"
#include "sandbox/files/view.h"

/* Folders under the home whose links may lead to a program anywhere. */
static const char linked_programs[] = "{.local/bin,bin}/*";

/* Whether an entry other than the home decides already what is at `target`. */
static bool is_taken(const struct view *view, const char *target)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->origin != ORIGIN_HOME && entry->kind != ENTRY_SCRATCH &&
            path_is_within(target, entry->target))
            return true;
    }
    return false;
}

static bool is_harmless(const struct view_options *options, const struct view *view,
                        const char *source)
{
    return !path_is_within(view->home, source) && !path_is_within(options->state_folder, source) &&
           !path_is_within(source, options->state_folder) && !path_is_within(source, "/etc");
}

/* Where `path` leads, for the caller to free; null if the sandbox could change that. */
static char *resolve_fixed(const struct view *view, const char *path)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(path, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++)
        ok = !view_find_replacer(view, steps.items[i]);
    return ok ? copy_string(path_end(&steps)) : NULL;
}

static void add(struct view *view, const struct view_options *options, const char *source,
                const char *target)
{
    struct error ignored;
    if (is_taken(view, target) || !is_harmless(options, view, source))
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
    SCOPED_STRING source = resolve_fixed(view, path);
    if (source && strcmp(strrchr(source, '/'), strrchr(path, '/')) == 0)
        add(view, options, source, path);
}

static void add_toolchain(struct view *view, const struct view_options *options,
                          const struct toolchain *toolchain)
{
    const char *chosen = toolchain_chosen_root(toolchain);
    SCOPED_STRING root =
        chosen ? resolve_fixed(view, chosen)
               : format_string("%s%s%s", view->home, *toolchain->root ? "/" : "", toolchain->root);
    /* The variable's own spelling is the one in PATH and in the tool's scripts. */
    bool is_alias = root && chosen && path_is_within(chosen, view->home) && path_is_link(chosen);
    const char *spelled = is_alias ? chosen : root;
    SCOPED(globfree) glob_t matches = {0};
    if (spelled && access(spelled, X_OK) == 0)
        view_glob(spelled, toolchain->parts, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        add_part(view, options, matches.gl_pathv[i]);
}

/* The mode alone says little: on some file systems every file is executable. */
static bool is_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return false;
    char start[4] = {0};
    SCOPED_DESCRIPTOR file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && read(file, start, sizeof start) > 0 &&
           (memcmp(start, "#!", 2) == 0 || memcmp(start, "\177ELF", 4) == 0);
}

/* The one file, and nothing that lies beside it. */
static void add_linked_programs(struct view *view, const struct view_options *options)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(view->home, linked_programs, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        SCOPED_STRING source =
            path_is_link(path) && is_taken(view, path) ? resolve_fixed(view, path) : NULL;
        if (source && is_program(source))
            add(view, options, source, source);
    }
}

static void add_packages(struct view *view, const struct view_options *options)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob("/opt", "*", &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        SCOPED_STRING source = resolve_fixed(view, path);
        struct stat status;
        if (source && path_is_within(source, "/opt") && stat(source, &status) == 0 &&
            S_ISDIR(status.st_mode) && (status.st_mode & S_IROTH))
            add(view, options, source, path);
    }
}

/* PATH and the first lines of scripts spell the home as $HOME does, which may be through links. */
static void add_links_to_home(struct view *view, const struct view_options *options)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(options->home, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        if (!is_taken(view, steps.items[i]) && !path_is_within(steps.items[i], view->home))
            view_copy_link(view, steps.items[i], steps.items[i]);
    }
}

void view_add_programs(struct view *view, const struct view_options *options)
{
    add_links_to_home(view, options);
    add_packages(view, options);
    for (size_t i = 0; i < toolchain_count; i++)
        add_toolchain(view, options, &toolchains[i]);
    add_linked_programs(view, options);
}
