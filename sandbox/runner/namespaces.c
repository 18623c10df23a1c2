#include "sandbox/runner/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

static bool write_setting(const char *path, const char *text, struct error *error)
{
    SCOPED_DESCRIPTOR descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return (descriptor >= 0 && write(descriptor, text, strlen(text)) >= 0) ||
           error_system(error, "cannot write %s", path);
}

static bool map_to_itself(const char *path, unsigned id, struct error *error)
{
    SCOPED_STRING line = format_string("%u %u 1\n", id, id);
    return write_setting(path, line, error);
}

bool namespaces_enter(int kind, struct error *error)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWUSER | kind) < 0)
        return error_system(error, "cannot make user and %s namespaces",
                            kind == CLONE_NEWNET ? "network" : "mount");
    return write_setting("/proc/self/setgroups", "deny", error) &&
           map_to_itself("/proc/self/uid_map", user, error) &&
           map_to_itself("/proc/self/gid_map", group, error);
}
