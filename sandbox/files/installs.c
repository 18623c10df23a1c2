#include "sandbox/files/installs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "sandbox/files/client_files.h"
#include "sandbox/files/path.h"

static const struct {
    const char *name;
    const char *below; /* the prefix */
} places[] = {
    {"PYTHONUSERBASE", ""}, {"CARGO_INSTALL_ROOT", ""},
    {"GOPATH", ""}, /* with GOBIN, Go refuses to install for another platform */
    {"PIPX_HOME", "/pipx"}, {"PIPX_BIN_DIR", "/bin"},
    {"UV_TOOL_DIR", "/uv"}, {"UV_TOOL_BIN_DIR", "/bin"},
};

/* `nvm use` refuses to work unless npm's prefix is in nvm's folder. */
static char *locate_npm_prefix(const struct view *view)
{
    const char *chosen = getenv("NVM_DIR");
    SCOPED_STRING nvm =
        chosen && chosen[0] == '/' ? path_normalize(chosen) : format_string("%s/.nvm", view->home);
    SCOPED_STRING own = format_string("%s/" INSTALLS_FOLDER "/npm", nvm);
    bool is_needed = path_is_within(nvm, view->home) && view_shows(view, PATH("%s/nvm.sh", nvm)) &&
                     !view_is_taken(view, own);
    return is_needed ? copy_string(own) : format_string("%s/" INSTALLS_FOLDER, view->home);
}

static void write_if_missing(const struct view_entry *home, const char *path, const char *text)
{
    SCOPED_DESCRIPTOR file = path_open(home->descriptor, path, O_PATH);
    struct error ignored;
    if (file < 0 &&
        !client_file_write(home->descriptor, slice_of(path + 1), slice_of(text), 0700, &ignored))
        return;
}

/* Python has one folder for a user's packages. This has it search the usual one after ours. */
static void chain_user_packages(const struct view_entry *home, const char *folder)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(folder, ".local/lib/python3*/site-packages", &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *packages = matches.gl_pathv[i] + strlen(folder) + strlen("/.local/");
        if (slice_is_alphanumeric(slice_of(packages), "/.-"))
            write_if_missing(
                home, PATH("/" INSTALLS_FOLDER "/%s/keyhole.pth", packages),
                PATH("import os, site; site.addsitedir(os.path.expanduser('~/.local/%s'))\n",
                     packages));
    }
}

void installs_prepare(const struct view *view)
{
    const struct view_entry *home = view_find_home(view);
    /* npx and `npm ls -g` fail if the prefix has no lib. */
    SCOPED_STRING npm = locate_npm_prefix(view);
    write_if_missing(home, PATH("%s/lib/.keep", npm + strlen(view->home)), "");
    chain_user_packages(home, home->target);
    chain_user_packages(home, home->source);
}

/* Ours come before the host's, but after the project's own, such as an active virtualenv. */
static void add_to_path(const struct view *view, const char *prefix, struct words *environment)
{
    struct slice path = slice_of(words_get(environment, "PATH"));
    size_t length = 0;
    for (struct slice rest = path, piece; slice_cut(rest, ':', &piece, &rest);) {
        if (!path_is_within(PATH("%.*s", SLICE_PRINT(piece)), view->working_folder))
            break;
        length += piece.length + 1;
    }
    SCOPED_STRING longer = format_string("%.*s%s/bin:%.*s", SLICE_PRINT(slice_take(path, length)),
                                         prefix, SLICE_PRINT(slice_drop(path, length)));
    if (!strchr(prefix, ':'))
        words_set(environment, SLICE("PATH"), slice_of(longer));
}

void installs_set_variables(const struct view *view, struct words *environment)
{
    SCOPED_STRING prefix = format_string("%s/" INSTALLS_FOLDER, view->home);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        words_set(environment, slice_of(places[i].name),
                  slice_of(PATH("%s%s", prefix, places[i].below)));
    add_to_path(view, prefix, environment);

    SCOPED_STRING npm = locate_npm_prefix(view);
    words_set(environment, SLICE("NPM_CONFIG_PREFIX"), slice_of(npm));
    if (strcmp(npm, prefix) != 0)
        add_to_path(view, npm, environment);
    /* Debian's pip refuses --user for the sake of the system, which nothing in here can harm. */
    words_set(environment, SLICE("PIP_BREAK_SYSTEM_PACKAGES"), SLICE("1"));
}
