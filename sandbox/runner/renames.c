#include "sandbox/runner/renames.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/runner/foreground.h"

#define SPARE_NAME ".keyhole-moving"

enum {
    DEPTH_LIMIT = 200, /* each level takes two descriptors */
};

static pthread_barrier_t is_set_up;
static int listener = -1;
static int run_channel = -1;

/* NOLINTBEGIN(misc-no-recursion): DEPTH_LIMIT bounds the depth. */
static bool move_contents(int parent, const char *name, int to_parent, const char *to_name,
                          unsigned depth);

static bool move_entry(int from, int to, const char *name, unsigned depth)
{
    if (renameat(from, name, to, name) == 0)
        return true;
    return errno != EBUSY && move_contents(from, name, to, name, depth + 1) &&
           unlinkat(from, name, AT_REMOVEDIR) == 0;
}

static bool move_contents(int parent, const char *name, int to_parent, const char *to_name,
                          unsigned depth)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    SCOPED_DESCRIPTOR from = depth < DEPTH_LIMIT ? openat(parent, name, flags) : -1;
    struct stat status;
    bool ok = fstat(from, &status) == 0 &&
              fchmod(from, (status.st_mode & ACCESSPERMS) | S_IRWXU) == 0 &&
              (mkdirat(to_parent, to_name, S_IRWXU) == 0 || errno == EEXIST);
    SCOPED_DESCRIPTOR to = ok ? openat(to_parent, to_name, flags) : -1;
    SCOPED(words_free) struct words names = {0};
    ok = to >= 0 && folder_list(openat(from, ".", flags), "", &names);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = move_entry(from, to, names.items[i], depth);
    if (to >= 0) {
        fchmod(ok ? to : from, status.st_mode & ACCESSPERMS);
        futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
    }
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

/* Tests for EXDEV without moving anything: a rename onto a non-empty folder always fails. */
static bool is_stuck(int parent, const char *name)
{
    struct stat status;
    struct statfs system;
    /* Once copied up, which setting its mode does, a folder of several layers has a count of 1. */
    if (fstatfs(parent, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(parent, name, status.st_mode & ACCESSPERMS, 0) < 0 ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_nlink != 1 ||
        mkdirat(parent, SPARE_NAME, S_IRWXU) < 0)
        return false;
    bool is_refused = mkdirat(parent, SPARE_NAME "/full", S_IRWXU) == 0 &&
                      renameat(parent, name, parent, SPARE_NAME) < 0 && errno == EXDEV;
    unlinkat(parent, SPARE_NAME "/full", AT_REMOVEDIR);
    unlinkat(parent, SPARE_NAME, AT_REMOVEDIR);
    return is_refused;
}

static void rebuild(char *path)
{
    SCOPED_STRING copy = copy_string(path);
    const char *name = basename(copy);
    SCOPED_DESCRIPTOR parent = open(dirname(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    if (!is_dots && is_stuck(parent, name) &&
        !(move_contents(parent, name, parent, SPARE_NAME, 0) &&
          renameat(parent, SPARE_NAME, parent, name) == 0)) {
        move_contents(parent, SPARE_NAME, parent, name, 0);
        unlinkat(parent, SPARE_NAME, AT_REMOVEDIR);
    }
}

static void prepare_rename(const struct seccomp_notif *request)
{
    bool has_folder = request->data.nr != SCMP_SYS(rename);
    int folder = has_folder ? (int)request->data.args[0] : AT_FDCWD;
    char name[PATH_MAX] = {0};
    int memory = open(PATH("/proc/%u/mem", request->pid), O_RDONLY | O_CLOEXEC);
    bool ok = pread(memory, name, sizeof name - 1, (off_t)request->data.args[has_folder]) > 0;
    descriptor_close(&memory);

    SCOPED_STRING path = name[0] == '/' ? format_string("/proc/%u/root%s", request->pid, name)
                         : folder == AT_FDCWD
                             ? format_string("/proc/%u/cwd/%s", request->pid, name)
                             : format_string("/proc/%u/fd/%d/%s", request->pid, folder, name);
    struct stat status;
    if (ok && name[0] && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        rebuild(path);
}

static void *assist(void *unused)
{
    /* Static, since the thread never ends and a leak check cannot see its stack. */
    static struct seccomp_notif *request;
    static struct seccomp_notif_resp *response;
    bool ok = seccomp_notify_alloc(&request, &response) == 0;
    /* The shim forks next, and a sanitizer's allocator must not be in use at that moment. */
    pthread_barrier_wait(&is_set_up);
    if (listener < 0)
        return unused;
    REQUIRE(ok);
    for (;;) {
        *request = (struct seccomp_notif){0};
        if (seccomp_notify_receive(listener, request) < 0)
            continue; /* A signal has ended the caller's wait. */
        *response = (struct seccomp_notif_resp){.id = request->id,
                                                .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (request->data.nr != SCMP_SYS(ioctl))
            prepare_rename(request);
        else if (foreground_hand_back(request, run_channel))
            response->flags = 0;
        seccomp_notify_respond(listener, response);
    }
}

bool renames_assist(int channel, struct error *error)
{
    static const int calls[] = {SCMP_SYS(rename), SCMP_SYS(renameat), SCMP_SYS(renameat2)};
    /* Started before the filter is loaded, the thread is not subject to it. */
    pthread_t thread;
    run_channel = channel;
    REQUIRE(pthread_barrier_init(&is_set_up, NULL, 2) == 0);
    if ((errno = pthread_create(&thread, NULL, assist, NULL)) != 0)
        return error_system(error, "cannot start a thread");

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool ok = filter && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(calls); i++)
        ok = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i], 0) == 0;
    /* A process can have one such filter only. Where a container has it, EXDEV has to do. */
    if (ok && foreground_add_rule(filter) && seccomp_load(filter) == 0)
        listener = seccomp_notify_fd(filter);
    seccomp_release(filter);
    pthread_barrier_wait(&is_set_up);
    return true;
}
