#include "supervisor/executables.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/libraries.h"
#include "sandbox/files/path.h"

struct executable {
    const char *name;
    struct descriptor_path program;
    struct words environment;
};

/* libexec/keyhole/meson.build builds these. */
static struct executable executables[] = {
    {.name = "keyhole-broker"},   {.name = "keyhole-ca"},    {.name = "keyhole-connector"},
    {.name = "keyhole-proxy"},    {.name = "keyhole-token"}, {.name = "keyhole-signer"},
    {.name = "keyhole-postgres"}, {.name = "keyhole-ssh"},
};

static struct words loaded_files;
static bool is_via;

void executables_choose_via(void)
{
    is_via = true;
}

static char *find_folder(struct error *error)
{
    char own[PATH_MAX] = "";
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) {
        error_format_system(error, "cannot read /proc/self/exe");
        return NULL;
    }
    char *bin = path_parent(own);
    char *prefix = path_parent(bin);
    char *folder = format_string("%s/libexec/keyhole", strcmp(prefix, "/") == 0 ? "" : prefix);
    free(prefix);
    free(bin);
    return folder;
}

static bool open_executable(struct executable *executable, const char *path, struct error *error)
{
    int opened = access(path, X_OK) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    /* Above the numbers that a child's own descriptors take before it is executed. */
    int kept = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, PROCESS_DESCRIPTOR_LIMIT);
    bool ok = kept >= 0 || error_system(error, "cannot use %s, which is part of keyhole", path);
    descriptor_close(&opened);
    executable->program = descriptor_path(kept);

    const char *configuration = getenv("OPENSSL_CONF");
    if (configuration)
        words_add_format(&executable->environment, "OPENSSL_CONF=%s", configuration);
    return ok && libraries_of_child(path, &loaded_files, &executable->environment, error);
}

bool executables_open(struct error *error)
{
    REQUIRE(loaded_files.count == 0);
    char *folder = find_folder(error);
    bool ok = folder != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(executables); i++) {
        const char *name = executables[i].name;
        words_add_format(&loaded_files, "%s/%s", folder,
                         is_via && strcmp(name, "keyhole-connector") == 0 ? "keyhole-via" : name);
        ok = open_executable(&executables[i], path_end(&loaded_files), error);
    }
    /* This run does not start the other connector, but a later one may. */
    SCOPED_STRING other =
        ok ? format_string("%s/keyhole-%s", folder, is_via ? "connector" : "via") : NULL;
    if (other && access(other, F_OK) == 0)
        WORDS_ADD(&loaded_files, other);
    free(folder);
    return ok;
}

void executables_list_files(struct words *files)
{
    words_add_all(files, (const char *const *)loaded_files.items);
}

void executables_fill_plan(struct process_plan *plan)
{
    static const char *const empty[] = {NULL};
    for (size_t i = 0; i < COUNT_OF(executables); i++) {
        const struct words *environment = &executables[i].environment;
        if (strcmp(executables[i].name, plan->arguments[0]) != 0)
            continue;
        plan->program = executables[i].program.text;
        plan->environment = environment->count ? (const char *const *)environment->items : empty;
    }
    REQUIRE(plan->program);
}
