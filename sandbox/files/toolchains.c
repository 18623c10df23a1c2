#include "sandbox/files/toolchains.h"

#include <stdlib.h>

#include "lib/base/memory.h"

/* Not a whole prefix: npm keeps a token in its etc/npmrc, and pip in its pip.conf. */
#define PREFIX "{bin,lib,lib64,libexec,include,share,pyvenv.cfg}"

const struct toolchain toolchains[] = {
    {"", NULL, false, "bin"},
    {".local", NULL, false, "{bin,lib,share/{claude,cursor-agent}/versions}"},
    {".local/pipx", NULL, false, "{shared,venvs/*}/" PREFIX},
    {".local/share/pipx", "PIPX_HOME", false, "{shared,venvs/*}/" PREFIX},
    {".local/share/uv", NULL, false, "{python,tools}/*/" PREFIX},
    {".claude/local", NULL, false, "{claude,node_modules}"},
    {".opencode", NULL, false, "bin"},
    {".nvm", "NVM_DIR", true, "{nvm.sh,nvm-exec,alias,versions/*/*/" PREFIX "}"},
    {".npm-global", "NPM_CONFIG_PREFIX", false, "{bin,lib}"},
    {".volta", "VOLTA_HOME", true, "{bin,layout.v*,tools/{user,shared,image/packages}}"},
    {".volta", "VOLTA_HOME", true, "tools/image/{node,npm,pnpm,yarn}/*/" PREFIX},
    {".bun", "BUN_INSTALL", false, "{bin,install/global/node_modules}"},
    {".deno", "DENO_INSTALL", false, "bin"},
    {".pyenv", "PYENV_ROOT", true, "{bin,libexec,plugins,pyenv.d,shims,version}"},
    {".pyenv", "PYENV_ROOT", true, "versions/{*,*/envs/*}/" PREFIX},
    {".rbenv", "RBENV_ROOT", true, "{bin,libexec,rbenv.d,shims,version,versions/*/" PREFIX "}"},
    {".asdf", "ASDF_DATA_DIR", true, "{bin,lib,plugins,shims,installs/*/*/{go," PREFIX "}}"},
    {"", NULL, false, ".tool-versions"},
    {".rustup", "RUSTUP_HOME", true, "{settings.toml,toolchains}"},
    {".cargo", "CARGO_HOME", false, "{bin,env}"},
    {"go", "GOPATH", false, "bin"},
};
const size_t toolchain_count = COUNT_OF(toolchains);

const char *toolchain_chosen_root(const struct toolchain *toolchain)
{
    const char *root = toolchain->variable ? getenv(toolchain->variable) : NULL;
    return root && root[0] == '/' ? root : NULL;
}
