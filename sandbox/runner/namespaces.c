#include "sandbox/runner/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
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

static bool map_id(const char *path, unsigned inside, unsigned outside, struct error *error)
{
    SCOPED_STRING line = format_string("%u %u 1\n", inside, outside);
    return write_setting(path, line, error);
}

/* gVisor has no such file, and needs none. */
static bool deny_groups(struct error *error)
{
    return write_setting("/proc/self/setgroups", "deny", error) || errno == ENOENT;
}

bool namespaces_change_user(uid_t user, gid_t group, struct error *error)
{
    uid_t old_user = geteuid();
    gid_t old_group = getegid();
    /* Only a dumpable process owns its files in /proc. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER) < 0)
        return error_system(error, "cannot make a user namespace");
    return deny_groups(error) && map_id("/proc/self/uid_map", user, old_user, error) &&
           map_id("/proc/self/gid_map", group, old_group, error);
}

/* bubblewrap has covered parts of its /proc, and the kernel then lets nobody inside mount one. */
static bool replace_proc(struct error *error)
{
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_RDONLY;
    return (mount("proc", "/sys", "proc", flags, NULL) == 0 && umount2("/proc", MNT_DETACH) == 0 &&
            mount("/sys", "/proc", NULL, MS_MOVE, NULL) == 0) ||
           error_system(error, "cannot mount /proc read-only");
}

bool namespaces_nest_root(struct error *error)
{
    SCOPED_DESCRIPTOR folder = open(".", O_PATH | O_CLOEXEC);
    if (!write_setting("/proc/sys/user/max_user_namespaces", "1", error) ||
        !write_setting("/proc/sys/user/max_cgroup_namespaces", "0", error))
        return false;
    /* The writable /proc lasts for as long as it is our working folder. */
    if (chdir("/proc/self") < 0)
        return error_system(error, "cannot enter /proc");
    if (!replace_proc(error))
        return false;
    if (unshare(CLONE_NEWUSER) < 0)
        return error_system(error, "cannot make a user namespace");
    return write_setting("setgroups", "deny", error) && map_id("uid_map", 0, 0, error) &&
           map_id("gid_map", 0, 0, error) &&
           ((fchdir(folder) == 0 && prctl(PR_CAPBSET_DROP, CAP_SETFCAP) == 0) ||
            error_system(error, "cannot confine root"));
}

bool namespaces_enter(int kind, struct error *error)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWUSER | kind) < 0)
        return error_system(error, "cannot make user and %s namespaces",
                            kind == CLONE_NEWNET ? "network" : "mount");
    return deny_groups(error) && map_id("/proc/self/uid_map", user, user, error) &&
           map_id("/proc/self/gid_map", group, group, error);
}

/* What bubblewrap's --dev takes from the host. Its own --remount-ro would disable a device. */
static const char *const nodes[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", KVM_DEVICE,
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

bool namespaces_protect_devices(bool shows_kvm, struct error *error)
{
    bool has_namespace = false;
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        struct stat status;
        if ((!shows_kvm && strcmp(nodes[i], KVM_DEVICE) == 0) ||
            (stat(nodes[i], &status) == 0 && status.st_uid != geteuid()))
            continue;
        has_namespace = has_namespace || unshare(CLONE_NEWNS) == 0;
        if (!has_namespace || !make_read_only(nodes[i]))
            return error_system(error, "cannot protect the mode of %s", nodes[i]);
    }
    return true;
}
