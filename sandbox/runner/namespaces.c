#include "sandbox/runner/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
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

/* What bubblewrap's --dev takes from the host. Its own --remount-ro would disable a device. */
static const char *const nodes[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

static bool make_read_only(const char *path)
{
    struct statvfs status;
    if (statvfs(path, &status) < 0 || mount(path, path, NULL, MS_BIND, NULL) < 0)
        return false;
    /* A user namespace may not clear these. Their ST_ and MS_ values are the same. */
    unsigned long locked = status.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | locked, NULL) == 0;
}

bool namespaces_protect_devices(struct error *error)
{
    bool has_namespace = false;
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        struct stat status;
        if (stat(nodes[i], &status) == 0 && status.st_uid != geteuid())
            continue;
        has_namespace = has_namespace || unshare(CLONE_NEWNS) == 0;
        if (!has_namespace || !make_read_only(nodes[i]))
            return error_system(error, "cannot protect the mode of %s", nodes[i]);
    }
    return true;
}
