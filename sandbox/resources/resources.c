#include "sandbox/resources/resources.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/resources/cgroup.h"
#include "sandbox/resources/cgroup_files.h"
#include "sandbox/runner/bubblewrap.h"
#include "sandbox/runner/channel.h"

#define OOM_SCORE "/proc/self/oom_score_adj"

enum {
    USUAL_PROCESS_LIMIT = 8192,
    /* The OOM killer counts a process as larger by this many thousandths of the memory. */
    OOM_ADJUSTMENT = 500,
};

static size_t lowest_limit_of_cgroups(void)
{
    struct error ignored;
    SCOPED_STRING folder = cgroup_find_own(&ignored);
    size_t lowest = SIZE_MAX;
    for (; folder && strlen(folder) >= strlen(CGROUP_MOUNT); *strrchr(folder, '/') = 0)
        lowest = size_min(lowest, file_read_number(PATH("%s/pids.max", folder), SIZE_MAX));
    return lowest;
}

/* The sandbox's processes count against the user's own limits too, so it gets half at most. */
static int default_process_limit(void)
{
    struct rlimit own;
    REQUIRE(getrlimit(RLIMIT_NPROC, &own) == 0);
    size_t lowest = size_min(own.rlim_cur, lowest_limit_of_cgroups());
    lowest = size_min(lowest, file_read_number("/proc/sys/kernel/pid_max", SIZE_MAX));
    lowest = size_min(lowest, file_read_number("/proc/sys/kernel/threads-max", SIZE_MAX));
    return (int)size_max(1, size_min(lowest / 2, USUAL_PROCESS_LIMIT));
}

struct resources *resources_new(const struct resource_limits *limits, const struct view *view,
                                const char *state_folder, struct error *error)
{
    struct resources *resources = allocate(sizeof *resources);
    *resources = (struct resources){0};
    bool ok = scratch_prepare(&resources->scratch, state_folder, limits->memory, error);
    if (ok && (limits->memory || limits->processes || limits->cpu_percent)) {
        resources->cgroup = cgroup_new(limits, view, error);
        ok = resources->cgroup || error_wrap(error, "cannot limit the command's %s",
                                             limits->memory      ? "memory"
                                             : limits->processes ? "processes"
                                                                 : "CPUs");
    }
    if (!ok) {
        resources_free(resources);
        return NULL;
    }
    resources->process_limit = limits->processes ? 0 : default_process_limit();
    return resources;
}

bool resources_prepare_sandbox(const struct resources *resources, const struct view *view,
                               struct error *error)
{
    /* If the machine runs out of memory, the sandbox's processes go before the user's and ours. */
    if (file_read_number(OOM_SCORE, 0) < OOM_ADJUSTMENT) {
        SCOPED_DESCRIPTOR score = open(OOM_SCORE, O_WRONLY | O_CLOEXEC);
        SCOPED_STRING text = format_string("%d", OOM_ADJUSTMENT);
        if (!descriptor_write_all(score, slice_of(text), error))
            return error_wrap(error, OOM_SCORE);
    }
    return scratch_mount(&resources->scratch, view, error);
}

/* A kernel that lacks the file has no such setting to bind root with. */
static bool send_opened(int channel, enum note_kind kind, const char *path)
{
    SCOPED_DESCRIPTOR descriptor = open(path, O_PATH | O_CLOEXEC);
    return descriptor < 0 || channel_send(channel, kind, 0, descriptor);
}

bool resources_send(const struct resources *resources, int channel)
{
    if (resources->cgroup &&
        !channel_send(channel, NOTE_CGROUP, 0, cgroup_entrance(resources->cgroup)))
        return false;
    if (resources->process_limit && owns_kernel_settings() &&
        !(send_opened(channel, NOTE_KERNEL_SETTINGS, "/proc/sys/kernel") &&
          send_opened(channel, NOTE_HOST_PID_MAX, "/proc/sys/kernel/pid_max")))
        return false;
    return channel_send(channel, NOTE_PROCESS_LIMIT, resources->process_limit, -1);
}

void resources_report(const struct resources *resources)
{
    if (!resources)
        return;
    scratch_report(&resources->scratch);
    if (resources->cgroup)
        cgroup_report(resources->cgroup);
}

void resources_free(struct resources *resources)
{
    if (!resources)
        return;
    cgroup_free(resources->cgroup);
    scratch_free(&resources->scratch);
    free(resources);
}
