#include "sandbox/runner/vm/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/resources/limits.h"
#include "sandbox/runner/vm/mounts.h"
#include "sandbox/runner/vm/network.h"
#include "sandbox/runner/vm/settings.h"

#define CGROUP "/sys/fs/cgroup"

enum {
    SETTINGS_LIMIT = 4 << 20,
    CLOCK_SECONDS = 5,
    STAMP_MILLISECONDS = 20, /* a file's time can lag by a tick of the kernel's */
    PORT_WAIT_MICROSECONDS = 2000,
    /* What the sandbox shows for each group but the user's own. The host checks the real one. */
    UNMAPPED_GROUP = 65534,
};

static bool read_settings(struct words *settings, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    if (!file_read(INITRAMFS_SETTINGS, SETTINGS_LIMIT, &bytes, error))
        return false;
    struct slice rest = buffer_slice(&bytes);
    for (struct slice word; slice_next(&rest, '\0', &word);)
        words_add(settings, word);
    REQUIRE(settings->count >= VM_STEPS);
    return true;
}

static bool load_modules(struct error *error)
{
    for (size_t i = 0;; i++) {
        SCOPED_DESCRIPTOR module = open(PATH(INITRAMFS_MODULE, i), O_RDONLY | O_CLOEXEC);
        if (module < 0)
            return true;
        if (syscall(SYS_finit_module, module, "", 0) < 0)
            return error_system(error, "the guest's kernel refuses one of its modules");
    }
}

/* The port appears, and then connects, as the driver hears of each from qemu. */
static int open_link(struct error *error)
{
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0) {
        error_format_system(error, "cannot find the guest's devices");
        return -1;
    }
    struct pollfd link = {.fd = -1, .events = POLLOUT};
    for (; link.revents != POLLOUT; usleep(PORT_WAIT_MICROSECONDS)) {
        link.fd = link.fd < 0 ? open("/dev/vport0p1", O_RDWR | O_CLOEXEC) : link.fd;
        poll(&link, 1, 0);
    }
    return link.fd;
}

static bool write_setting(const char *path, const char *text)
{
    SCOPED_DESCRIPTOR file = open(path, O_WRONLY | O_CLOEXEC);
    return write(file, text, strlen(text)) >= 0;
}

static bool prepare_limits(char **settings, struct error *error)
{
    if (!settings[VM_PROCESS_LIMIT][0] && !settings[VM_CPU_LIMIT][0])
        return true;
    /* Writing an empty setting changes nothing. */
    bool ok = mount("cgroup2", CGROUP, "cgroup2", 0, NULL) == 0 &&
              write_setting(CGROUP "/cgroup.subtree_control", "+pids +cpu") &&
              mkdir(CGROUP "/command", S_IRWXU) == 0 &&
              write_setting(CGROUP "/command/pids.max", settings[VM_PROCESS_LIMIT]) &&
              write_setting(CGROUP "/command/cpu.max", settings[VM_CPU_LIMIT]);
    int entrance = ok ? open(CGROUP "/command/cgroup.procs", O_WRONLY | O_CLOEXEC) : -1;
    limits_use_cgroup(entrance);
    return (entrance >= 0 && umount2(CGROUP, MNT_DETACH) == 0) ||
           error_system(error, "cannot limit the command in the guest");
}

static int64_t milliseconds(struct timespec time)
{
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* The file server stamps a folder with the host's time, which is finer than the guest's RTC. */
static void set_clock(const char *folder)
{
    static const struct timespec access_now[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    struct stat status;
    struct timespec before;
    struct timespec after;
    clock_gettime(CLOCK_REALTIME, &before);
    if (utimensat(AT_FDCWD, folder, access_now, 0) < 0 || stat(folder, &status) < 0)
        return;
    clock_gettime(CLOCK_REALTIME, &after);
    /* A clock that may be right is left alone, so that it does not step back and forth. */
    int64_t stamp = milliseconds(status.st_atim);
    if (stamp + STAMP_MILLISECONDS < milliseconds(before) || stamp > milliseconds(after))
        clock_settime(CLOCK_REALTIME, &status.st_atim);
}

/* The guest's clock stands still while the host sleeps, and then new certificates seem early. */
static bool keep_clock(const char *folder, struct error *error)
{
    set_clock(folder);
    pid_t keeper = fork();
    if (keeper != 0)
        return keeper > 0 || error_system(error, "cannot keep the guest's clock");
    closefrom(0);
    for (;;) {
        sleep(CLOCK_SECONDS);
        set_clock(folder);
    }
}

static bool become_user(uid_t user, gid_t group, struct error *error)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return (errno == EINVAL && setgroups(1, &(gid_t){UNMAPPED_GROUP}) == 0 && setgid(group) == 0 &&
            setuid(user) == 0 && syscall(SYS_capset, &header, none) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0) ||
           error_system(error, "cannot become the user in the guest");
}

static bool enter(char **settings, struct error *error)
{
    uid_t user = (uid_t)strtoul(settings[VM_USER], NULL, 10);
    gid_t group = (gid_t)strtoul(settings[VM_GROUP], NULL, 10);
    struct rlimit files = {strtoul(settings[VM_FILE_LIMIT], NULL, 10), VM_MOST_FILES};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 ||
        sethostname(settings[VM_HOST_NAME], strlen(settings[VM_HOST_NAME])) < 0)
        return error_system(error, "cannot give the guest its name and its limit on open files");
    return guest_network_start(error) &&
           mounts_enter_view(settings + VM_STEPS, user, group, error) &&
           prepare_limits(settings, error) && keep_clock(settings[VM_HOME], error) &&
           become_user(user, group, error);
}

int boot_enter(char **arguments, struct error *error)
{
    (void)arguments;
    SCOPED(words_free) struct words settings = {0};
    int link = read_settings(&settings, error) && load_modules(error) ? open_link(error) : -1;
    if (link >= 0 && !enter(settings.items, error))
        descriptor_close(&link);
    return link;
}
