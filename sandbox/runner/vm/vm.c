/* `--isolation vm`: qemu boots the distribution's kernel on the sandbox's file view. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/kvm.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/namespaces.h"
#include "sandbox/runner/runner.h"
#include "sandbox/runner/vm/boot.h"
#include "sandbox/runner/vm/exports.h"
#include "sandbox/runner/vm/kernel.h"
#include "sandbox/runner/vm/qemu.h"
#include "sandbox/runner/vm/settings.h"

#define EMULATION_ADVICE                                                                           \
    "Software emulation is slow, and qemu does not count it as a security boundary; to use it "    \
    "all the same, add --emulate"

enum {
    USUAL_MEBIBYTES = 4096,
    LEAST_MEBIBYTES = 256,
    USUAL_CPUS = 4,
    CPU_PERIOD = 100000, /* in microseconds */
};

static bool add_kvm(struct view *view, struct error *error)
{
    SCOPED_DESCRIPTOR device = open(KVM_DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0 || ioctl(device, KVM_GET_API_VERSION, 0) < 0) {
        error_format_system(error, "cannot use " KVM_DEVICE);
        return error_set(error, "%s. " EMULATION_ADVICE, error->message);
    }
    view_add(view, ENTRY_DEVICE, KVM_DEVICE);
    return true;
}

static bool add_kernel_part(struct view *view, const char *path, const char *target,
                            struct error *error)
{
    if (!exposure_check_unwritable(view, "the guest's kernel", path, error))
        return false;
    const struct view_entry *part =
        view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_SYSTEM, path, target, error);
    for (size_t i = 0; part && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == ENTRY_WRITABLE && path_is_within(entry->source, part->source))
            return exposure_check_unwritable(view, "the guest's kernel", entry->source, error);
    }
    return part != NULL;
}

static bool add_size(const struct resource_limits *limits, struct words *settings,
                     struct error *error)
{
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) >> 20;
    size_t mebibytes = limits->memory ? size_min(limits->memory >> 20, machine)
                                      : size_min(USUAL_MEBIBYTES, machine / 2);
    if (mebibytes < LEAST_MEBIBYTES)
        return error_set(error, "a guest needs a --memory of at least %dMiB", LEAST_MEBIBYTES);
    words_add_format(settings, "%zu", mebibytes);

    cpu_set_t own;
    size_t cpus = limits->cpu_percent ? (limits->cpu_percent + 99) / 100 : USUAL_CPUS;
    if (sched_getaffinity(0, sizeof own, &own) == 0)
        cpus = size_min(cpus, (size_t)CPU_COUNT(&own));
    words_add_format(settings, "%zu", cpus);

    WORDS_ADD(settings, limits->processes ? PATH("%" PRIu64, limits->processes) : "");
    WORDS_ADD(settings,
              limits->cpu_percent % 100
                  ? PATH("%" PRIu64 " %d", limits->cpu_percent * (CPU_PERIOD / 100), CPU_PERIOD)
                  : "");
    return true;
}

static bool prepare(const struct runner_options *options, struct view *view, struct words *settings,
                    struct error *error)
{
    struct utsname system;
    REQUIRE(uname(&system) == 0);
    if (strcmp(system.machine, "x86_64") != 0)
        return error_set(error, "only x86-64 is supported, and this machine is %s", system.machine);
    if (access(QEMU_PATH, X_OK) < 0)
        return error_set(error, QEMU_PATH " is missing; install the package qemu-system-x86");

    /* In the order of enum vm_setting. */
    WORDS_ADD(settings, options->emulates ? "tcg" : "kvm");
    if (!add_size(&options->limits, settings, error))
        return false;
    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    words_add_format(settings, "%zu", size_min(files.rlim_cur, VM_MOST_FILES));
    words_add_format(settings, "%u", geteuid());
    words_add_format(settings, "%u", getegid());
    WORDS_ADD(settings, system.nodename, view->home);

    SCOPED(kernel_free) struct kernel kernel = {0};
    return exposure_check_unwritable(view, "qemu", QEMU_PATH, error) &&
           (options->emulates || add_kvm(view, error)) &&
           kernel_find(options->kernel_folder, &kernel, error) &&
           (!options->kernel_folder ||
            exposure_check_unwritable(view, "the guest's kernel", options->kernel_folder, error)) &&
           add_kernel_part(view, kernel.image, VM_KERNEL_PATH, error) &&
           add_kernel_part(view, kernel.modules, VM_MODULES_PATH, error);
}

const struct runner vm_runner = {
    .prepare = prepare,
    .finish = exports_plan,
    .start = qemu_start,
    .enter = boot_enter,
    .start_seconds = 20,
    .advice = "KVM may not work on this machine. " EMULATION_ADVICE,
    .has_own_loopback = true,
    .applies_limits = true,
    .delays_writes = true,
};
