#include "cli/agents/project.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/workspace/git/checkout.h"
#include "sandbox/workspace/git/repository.h"

/* Each only downloads. The rows of a preset are together. */
static const struct project_need signs[] = {
    {"npm", "package-lock.json"},
    {"npm", "npm-shrinkwrap.json"},
    {"npm", "pnpm-lock.yaml"},
    {"npm", "yarn.lock"},
    {"npm", "bun.lock"},
    {"npm", "package.json"},
    {"pypi", "uv.lock"},
    {"pypi", "poetry.lock"},
    {"pypi", "pdm.lock"},
    {"pypi", "pylock.toml"},
    {"pypi", "Pipfile.lock"},
    {"pypi", "requirements.txt"},
    {"pypi", "pyproject.toml"},
    {"crates", "Cargo.lock"},
    {"crates", "Cargo.toml"},
    {"go", "go.sum"},
    {"go", "go.mod"},
    {"maven", "pom.xml"},
    {"maven", "build.gradle"},
    {"maven", "build.gradle.kts"},
    {"conda", "conda-lock.yml"},
    {"conda", "environment.yml"},
    {"conda", "pixi.lock"},
};

static bool has_file(const char *folder, const char *name)
{
    struct stat status;
    return folder && lstat(PATH("%s/%s", folder, name), &status) == 0;
}

size_t project_list_needs(struct project_need needs[PROJECT_NEED_LIMIT])
{
    SCOPED_STRING here = getcwd(NULL, 0);
    SCOPED_STRING top = here ? repository_find_top(here) : NULL;
    SCOPED(checkout_free) struct checkout checkout = {0};
    size_t count = 0;
    checkout_read(&checkout);
    if (buffer_length(&checkout.origin))
        needs[count++] = (struct project_need){"github", "the remote \"origin\""};
    for (size_t i = 0; i < COUNT_OF(signs) && count < PROJECT_NEED_LIMIT; i++) {
        bool is_listed = count && strcmp(needs[count - 1].preset, signs[i].preset) == 0;
        if (!is_listed && (has_file(here, signs[i].reason) || has_file(top, signs[i].reason)))
            needs[count++] = signs[i];
    }
    return count;
}
