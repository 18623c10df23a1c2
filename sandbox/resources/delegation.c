#include "sandbox/resources/delegation.h"

#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/path.h"
#include "sandbox/resources/cgroup_files.h"
#include "sandbox/runner/confined.h"

#define BUSCTL "/usr/bin/busctl"

enum {
    POLL_INTERVAL = 5 * 1000, /* in microseconds */
    POLL_LIMIT = 5000,
};

/* systemd may take the controllers away from any unit that it has not marked as delegated. */
static bool is_delegated(const char *folder)
{
    struct slice name = slice_of(folder);
    bool is_unit =
        slice_ends_with(name, SLICE(".scope")) || slice_ends_with(name, SLICE(".service"));
    if (is_unit && getxattr(folder, "user.delegate", NULL, 0) < 0 &&
        getxattr(folder, "trusted.delegate", NULL, 0) < 0)
        return false;
    return access(folder, W_OK) == 0 && access(PATH("%s/cgroup.procs", folder), W_OK) == 0 &&
           access(PATH("%s/cgroup.subtree_control", folder), W_OK) == 0;
}

static bool ask_for_scope(const struct view *view, const char *unit, struct error *error)
{
    static const char *const variables[] = {"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"};
    if (access(BUSCTL, X_OK) < 0)
        return error_set(error, BUSCTL " is missing");
    if (!exposure_check_unwritable(view, "busctl", BUSCTL, error))
        return false;

    struct program_call call = {.is_unconfined = true, .descriptors = {-1, -1, -1}};
    WORDS_ADD(&call.environment, "LC_ALL=C");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            words_set(&call.environment, slice_of(variables[i]), slice_of(value));
    }
    SCOPED_STRING process = format_string("%d", getpid());
    WORDS_ADD(&call.arguments, BUSCTL, geteuid() == 0 ? "--system" : "--user", "call",
              "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
              "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))");
    /* The name, the mode, three properties, and no auxiliary units. */
    WORDS_ADD(&call.arguments, unit, "fail", "3", "PIDs", "au", "1", process, "Delegate", "b",
              "true", "CollectMode", "s", "inactive-or-failed", "0");
    return program_run(&call, error) == 0;
}

/* systemd answers when it has queued the job, and moves us later. */
static char *await_scope(const char *unit, struct error *error)
{
    for (int i = 0; i < POLL_LIMIT; i++) {
        char *own = cgroup_find_own(error);
        if (!own || strcmp(path_name(own), unit) == 0)
            return own;
        free(own);
        usleep(POLL_INTERVAL);
    }
    error_format(error, "%s did not start", unit);
    return NULL;
}

char *delegation_find(const struct view *view, const char *name, struct error *error)
{
    SCOPED_STRING own = cgroup_find_own(error);
    if (!own)
        return NULL;
    SCOPED_STRING base =
        strcmp(path_name(own), CGROUP_OTHERS) == 0 ? path_parent(own) : copy_string(own);
    if (is_delegated(base))
        return copy_string(base);

    SCOPED_STRING unit = format_string("%s.scope", name);
    char *scope = ask_for_scope(view, unit, error) ? await_scope(unit, error) : NULL;
    if (!scope)
        error_format_context(error, "%s is not delegated to you, and systemd gave no scope", base);
    return scope;
}
