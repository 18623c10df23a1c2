#include "sandbox/runner/vm/qemu.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/runner.h"
#include "sandbox/runner/vm/exports.h"
#include "sandbox/runner/vm/initramfs.h"
#include "sandbox/runner/vm/kernel.h"
#include "sandbox/runner/vm/settings.h"

/*
 * The kernel prints nothing, so that the console's last line is ours, and a panic ends qemu. The
 * CPU seeds the random numbers. Data that the guest holds for a file reaches the host soon. Process
 * 1 listens on ports 80 and 443 as the user.
 */
#define KERNEL_OPTIONS                                                                             \
    "console=ttyS0 loglevel=0 panic=-1 reboot=t no_timer_check cryptomgr.notests "                 \
    "random.trust_cpu=on i8042.nokbd i8042.noaux sysctl.net.ipv6.conf.default.accept_dad=0 "       \
    "sysctl.net.ipv6.conf.default.accept_ra=0 sysctl.vm.dirty_expire_centisecs=10 "                \
    "sysctl.vm.dirty_writeback_centisecs=20 sysctl.net.ipv4.ip_unprivileged_port_start=0 "

/* In a user namespace root could mount the guest's cgroups, and lift its own limits. */
#define ROOT_OPTIONS "sysctl.user.max_user_namespaces=0 "

enum {
    FIRST_EXPORT_SLOT = 4,
    FUNCTIONS_IN_SLOT = 8,
};

static void add_machine(struct words *command, char **settings, bool emulates)
{
    WORDS_ADD(command, QEMU_PATH, "-nodefaults", "-no-user-config", "-display", "none");
    WORDS_ADD(command, "-sandbox",
              "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    WORDS_ADD(command, "-machine", "pc,usb=off,vmport=off,smm=off,i8042=off", "-no-reboot");
    /* This firmware has no menu, and looks for no disk. */
    WORDS_ADD(command, "-bios", "qboot.rom", "-accel", settings[VM_ACCELERATOR]);
    /* The guest needs no guests of its own, and a fifth level of page tables is slow to emulate. */
    WORDS_ADD(command, "-cpu", emulates ? "max,la57=off,svm=off" : "host,vmx=off,svm=off");
    WORDS_ADD(command, "-m", settings[VM_MEBIBYTES], "-smp", settings[VM_CPUS]);
}

static void add_devices(struct words *command)
{
    WORDS_ADD(command, "-chardev", "file,id=console,path=/proc/self/fd/1");
    WORDS_ADD(command, "-serial", "chardev:console", "-chardev");
    words_add_format(command, "socket,id=link,fd=%d", RUNNER_LINK);
    WORDS_ADD(command, "-device", "virtio-serial-pci,addr=2,max_ports=2");
    WORDS_ADD(command, "-device", "virtserialport,chardev=link,nr=1");
    /* For each connection of the guest's, qemu makes one to the same address in the sandbox. */
    WORDS_ADD(command, "-netdev",
              "user,id=net,net=" VM_NETWORK ",host=" VM_ROUTER ",dhcpstart=" VM_ADDRESS
              ",ipv6-net=" VM_PREFIX6 "/64");
    WORDS_ADD(command, "-device", "virtio-net-pci,addr=3,netdev=net,romfile=");
}

/*
 * qemu inherits the descriptor. It would follow links in a path, and another run that has the same
 * home can plant one there at any time.
 */
static int open_export(const char *path, struct error *error)
{
    char found[PATH_MAX] = {0};
    int folder = open(path, O_PATH | O_DIRECTORY);
    if (folder < 0 || readlink(descriptor_path(folder).text, found, sizeof found - 1) < 0)
        error_format_system(error, "cannot show %s to the guest", path);
    else if (!exports_may_include(found))
        error_format(error, "cannot show %s to the guest: it leads to %s", path, found);
    else
        return folder;
    descriptor_close(&folder);
    return -1;
}

static bool add_exports(struct words *command, char **steps, struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; steps[i * STEP_WORDS]; i++) {
        char **step = &steps[i * STEP_WORDS];
        if (step[STEP_KIND][0] == STEP_LINK)
            continue;
        int folder = open_export(step[STEP_SOURCE], error);
        if (folder < 0)
            return false;
        /* One export can span several of the sandbox's mounts, whose inode numbers may coincide. */
        WORDS_ADD(command, "-fsdev");
        words_add_format(command,
                         "local,id=" EXPORT_TAG ",security_model=none,multidevs=remap,path=%s", i,
                         descriptor_path(folder).text);
        WORDS_ADD(command, "-device");
        words_add_format(command,
                         "virtio-9p-pci,fsdev=" EXPORT_TAG ",mount_tag=" EXPORT_TAG
                         ",addr=%zx.%zx,multifunction=on",
                         i, i, FIRST_EXPORT_SLOT + count / FUNCTIONS_IN_SLOT,
                         count % FUNCTIONS_IN_SLOT);
        count++;
    }
    return true;
}

/* A copy that qemu inherits. */
static void add_file(struct words *command, const char *flag, int file)
{
    WORDS_ADD(command, flag, descriptor_path(dup(file)).text);
}

void qemu_start(char **settings, struct error *error)
{
    /* qemu holds a descriptor for each file and connection that is open anywhere in the guest. */
    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);

    SCOPED_DESCRIPTOR initramfs = initramfs_make(settings, error);
    if (initramfs < 0)
        return;
    bool emulates = strcmp(settings[VM_ACCELERATOR], "kvm") != 0;
    SCOPED(words_free) struct words command = {0};
    add_machine(&command, settings, emulates);
    add_devices(&command);
    if (!add_exports(&command, settings + VM_STEPS, error))
        return;
    add_file(&command, "-initrd", initramfs);

    /* With KVM the image unpacks itself as quickly as we could, and to a random address. */
    SCOPED_DESCRIPTOR unpacked = emulates ? kernel_unpack(VM_KERNEL_PATH) : -1;
    if (unpacked >= 0)
        add_file(&command, "-kernel", unpacked);
    else
        WORDS_ADD(&command, "-kernel", VM_KERNEL_PATH);
    WORDS_ADD(&command, "-append");
    words_add_format(&command, KERNEL_OPTIONS "%s" INITRAMFS_COMMAND " " GUEST_COMMAND " vm",
                     strcmp(settings[VM_USER], "0") == 0 ? ROOT_OPTIONS : "");

    execve(QEMU_PATH, command.items, (char *[]){NULL});
    error_format_system(error, "cannot start " QEMU_PATH);
}
