#include "sandbox/runner/vm/mounts.h"

#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sandbox/files/path.h"
#include "sandbox/runner/vm/exports.h"
#include "sandbox/runner/vm/settings.h"

/* Empty folders of the initramfs and of the new root. */
#define NEW_ROOT "/root"
#define STAGE "/proc"

#define EXPORT_OPTIONS "trans=virtio,version=9p2000.L,msize=512000,access=any"

enum {
    PLAIN = MS_NOSUID | MS_NODEV,
    FOLDER_MODE = 0755,
};

/* The same as bubblewrap gives the sandbox. */
static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
    {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const char *const links[][2] = {
    {"/dev/ptmx", "pts/ptmx"},          {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},  {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

static bool make_folder(const char *path)
{
    return mkdir(path, FOLDER_MODE) == 0 || access(path, F_OK) == 0;
}

static bool mount_new(const char *type, const char *path, unsigned long flags, const char *options)
{
    return make_folder(path) && mount(type, path, type, flags, options) == 0;
}

static bool make_own_folders(uid_t user, gid_t group)
{
    bool ok = make_folder("/dev") && make_folder("/var") && make_folder(STAGE) &&
              mount_new("sysfs", "/sys", PLAIN | MS_RDONLY, NULL) &&
              mount_new("devpts", "/dev/pts", MS_NOSUID, "mode=620,ptmxmode=666");
    for (size_t i = 0; ok && i < COUNT_OF(devices); i++)
        ok = mknod(devices[i].path, S_IFCHR | DEFFILEMODE,
                   makedev(devices[i].major, devices[i].minor)) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(links); i++)
        ok = symlink(links[i][1], links[i][0]) == 0;
    /* As mounts of their own, these stay writable when the root does not. */
    for (const char *const *path = guest_scratch_folders; ok && *path; path++)
        ok = make_folder(*path) && chown(*path, user, group) == 0 &&
             mount(*path, *path, NULL, MS_BIND, NULL) == 0;
    return ok;
}

static bool mount_export(size_t index, const char *path, unsigned long flags, const char *cache)
{
    return make_folder(path) && mount(PATH(EXPORT_TAG, index), path, "9p", PLAIN | flags,
                                      PATH(EXPORT_OPTIONS ",cache=%s", cache)) == 0;
}

/*
 * The cache "mmap" keeps a file's pages only while it is open or is itself mounted. With "none", no
 * map can be shared.
 */
static bool take_step(size_t index, char **step)
{
    const char *path = step[STEP_PATH];
    switch (step[STEP_KIND][0]) {
    case STEP_LINK:
        return symlink(step[STEP_SOURCE], path) == 0;
    case STEP_FILE:
        return (access(path, F_OK) == 0 || mknod(path, S_IFREG, 0) == 0) &&
               mount_export(index, STAGE, 0, "none") &&
               mount(PATH(STAGE "/%s", path_name(path)), path, NULL, MS_BIND, NULL) == 0 &&
               umount(STAGE) == 0;
    case STEP_CACHED:
        return mount_export(index, path, MS_RDONLY, "loose");
    default:
        return mount_export(index, path, 0, "mmap");
    }
}

bool mounts_enter_view(char **steps, uid_t user, gid_t group, struct error *error)
{
    mode_t mask = umask(0);
    /* An initramfs cannot be unmounted, so the new root goes on top of it. */
    if (!mount_new("tmpfs", NEW_ROOT, MS_NOSUID, "mode=755") || chdir(NEW_ROOT) < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        !make_own_folders(user, group))
        return error_system(error, "cannot make the guest's own folders");
    umask(mask);

    for (size_t i = 0; steps[i * STEP_WORDS]; i++) {
        if (!take_step(i, &steps[i * STEP_WORDS]))
            return error_system(error, "cannot show %s to the guest",
                                steps[i * STEP_WORDS + STEP_PATH]);
    }
    /* Root needs no capability to change the kernel's settings. */
    return (mount_new("proc", "/proc", PLAIN | (user == 0 ? MS_RDONLY : 0), NULL) &&
            mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID, NULL) == 0) ||
           error_system(error, "cannot finish the guest's root");
}
