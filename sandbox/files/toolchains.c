#include "sandbox/files/toolchains.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

/* Not a whole prefix: npm keeps a token in its etc/npmrc, and pip in its pip.conf. */
#define PREFIX "{bin,lib,lib64,libexec,include,share,pyvenv.cfg}"
#define DATA_HOME ".local/share/"

const struct toolchain toolchains[] = {
    {"", NULL, false, "bin", NULL},
    {".local", NULL, false, "{bin,lib,share/{claude,cursor-agent}/versions}", NULL},
    {".local/pipx", NULL, false, "{shared,venvs/*}/" PREFIX, NULL},
    {".local/share/pipx", "PIPX_HOME", false, "{shared,venvs/*}/" PREFIX, NULL},
    {".local/share/uv", NULL, false, "{python,tools}/*/" PREFIX, NULL},
    {".claude/local", NULL, false, "{claude,node_modules}", NULL},
    {".opencode", NULL, false, "bin", NULL},
    {".nvm", "NVM_DIR", true, "{nvm.sh,nvm-exec,alias,versions/*/*/" PREFIX "}", NULL},
    {".npm-global", "NPM_CONFIG_PREFIX", false, "{bin,lib}", NULL},
    {".volta", "VOLTA_HOME", true, "{bin,layout.v*,tools/{user,shared,image/packages}}", NULL},
    {".volta", "VOLTA_HOME", true, "tools/image/{node,npm,pnpm,yarn}/*/" PREFIX, NULL},
    {".bun", "BUN_INSTALL", false, "{bin,install/global/node_modules}", NULL},
    {".deno", "DENO_INSTALL", false, "bin", NULL},
    {".pyenv", "PYENV_ROOT", true, "{bin,libexec,plugins,pyenv.d,shims,version}", NULL},
    {".pyenv", "PYENV_ROOT", true, "versions/{*,*/envs/*}/" PREFIX, NULL},
    {".rbenv", "RBENV_ROOT", true, "{bin,libexec,rbenv.d,shims,version,versions/*/" PREFIX "}",
     NULL},
    {".asdf", "ASDF_DATA_DIR", true, "{bin,lib,plugins,shims,installs/*/*/go}", "installs/*/*"},
    {".local/share/mise", "MISE_DATA_DIR", true,
     "{bin,plugins,shims,installs/{.mise-installs.toml,*/.mise.backend*}}", "installs/*/*"},
    {".rustup", "RUSTUP_HOME", true, "{settings.toml,toolchains}", NULL},
    {".cargo", "CARGO_HOME", false, "{bin,env}", NULL},
    {"go", "GOPATH", false, "bin", NULL},
};
const size_t toolchain_count = COUNT_OF(toolchains);

/* What marks a prefix as an installed tool's, wherever it is, and what that needs beyond PREFIX. */
static const struct {
    const char *marker;
    const char *parts;
} layouts[] = {
    {"{pyvenv.cfg,lib/{node_modules,python3*,pypy3*,ruby,perl5,rustlib,erlang}}", "sbin"},
    /* Not conda-meta itself, which has the channels' URLs with their tokens. */
    {"conda-meta", "{sbin,condabin,go,*-conda-linux-gnu,etc/{fonts,profile.d/conda.sh}}"},
    {"Cellar", "{sbin,Cellar,opt}"},
    {"pkg/tool/*/compile", "{api,pkg,src,VERSION,go.env}"},
    {"{lib/jvm.cfg,jre/lib}", "{jre,jmods,release,conf/{security,logging.properties}}"},
    {"bin/m2.conf", "{boot,conf/logging}"},
    /* rbenv, and the many managers that copy it. */
    {"shims/../versions", "{shims,plugins,*env.d,version,versions/*/{pkg,src,go.env," PREFIX "}}"},
};

char *toolchain_chosen_root(const struct toolchain *toolchain)
{
    const char *root = toolchain->variable ? getenv(toolchain->variable) : NULL;
    if (root && root[0] == '/')
        return copy_string(root);
    const char *data = getenv("XDG_DATA_HOME");
    if (data && data[0] == '/' && slice_starts_with(slice_of(toolchain->root), SLICE(DATA_HOME)))
        return format_string("%s/%s", data, toolchain->root + strlen(DATA_HOME));
    return NULL;
}

/* The mode alone says little: on some file systems every file is executable. */
bool is_program(const char *path, bool may_be_script)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return false;
    char start[4] = {0};
    SCOPED_DESCRIPTOR file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && read(file, start, sizeof start) > 0 &&
           ((may_be_script && memcmp(start, "#!", 2) == 0) || memcmp(start, "\177ELF", 4) == 0);
}

static void add_matches(const char *folder, const char *pattern, struct words *paths)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(folder, pattern, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        WORDS_ADD(paths, matches.gl_pathv[i]);
}

static bool has(const char *folder, const char *pattern)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(folder, pattern, &matches);
    return matches.gl_pathc > 0;
}

/* Version managers all keep a tool in a folder that is named for its version, out of sight. */
static bool is_managed_version(const char *folder)
{
    const char *name = path_name(folder);
    const char *hidden = strstr(folder, "/.");
    const char *dot = strchr(name, '.');
    return hidden && hidden + 1 < name && dot && dot > name && ascii_is_digit(dot[-1]) &&
           ascii_is_digit(dot[1]);
}

char *toolchain_find_root(const char *folder)
{
    const char *name = path_name(folder);
    if (strcmp(name, "bin") != 0 && strcmp(name, "sbin") != 0 && strcmp(name, "condabin") != 0 &&
        strcmp(name, "shims") != 0)
        return is_managed_version(folder) && !has(folder, ".git") ? copy_string(folder) : NULL;

    SCOPED_STRING root = path_parent(folder);
    /* This has a prefix's layout, but its share folder is where programs keep their logins. */
    if (strcmp(path_name(root), ".local") == 0)
        return NULL;
    /* A project can have bin and lib too. Managers that are installed by cloning have shims. */
    if (has(root, ".git") && !has(root, "{shims,Cellar}"))
        return NULL;
    bool is_tool = is_managed_version(root);
    for (size_t i = 0; !is_tool && i < COUNT_OF(layouts); i++)
        is_tool = has(root, layouts[i].marker);
    return is_tool ? copy_string(root) : NULL;
}

/* Returns whether that is all of the tool. A bin folder alone may hold only links. */
static bool list_level(const char *folder, struct words *parts)
{
    add_matches(folder, PREFIX, parts);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (has(folder, layouts[i].marker))
            add_matches(folder, layouts[i].parts, parts);
    }
    if (has(folder, "lib"))
        return true;
    SCOPED(words_free) struct words files = {0};
    add_matches(folder, "*", &files);
    size_t count = parts->count;
    for (size_t i = 0; i < files.count; i++) {
        if (is_program(files.items[i], false))
            WORDS_ADD(parts, files.items[i]);
    }
    return parts->count > count;
}

void toolchain_list_parts(const char *root, struct words *parts)
{
    if (list_level(root, parts) || has(root, "shims"))
        return;
    /* An archive is often unpacked with its own top folder. */
    SCOPED(words_free) struct words inner = {0};
    add_matches(root, "*", &inner);
    for (size_t i = 0; i < inner.count; i++) {
        if (!words_have(parts, inner.items[i]))
            list_level(inner.items[i], parts);
    }
}
