#include "sandbox/resources/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/resources/cgroup_files.h"
#include "sandbox/resources/delegation.h"

#define PREFIX "keyhole-"
#define COMMAND "/command"

enum {
    CPU_PERIOD = 100 * 1000,   /* in microseconds */
    POLL_INTERVAL = 10 * 1000, /* likewise */
    POLL_LIMIT = 6000,
    MOVE_ROUND_LIMIT = 100,
};

struct cgroup {
    struct resource_limits limits;
    char *base; /* the delegated cgroup */
    char *path;
    int in_use; /* a lock on `path`, which keeps other runs from removing it */
    int entrance;
    pid_t remover;
    int remover_channel;
};

static int lock(const char *folder, int flags)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | flags) < 0)
        descriptor_close(&descriptor);
    return descriptor;
}

/* A process can fork or end meanwhile, so this goes by what is left, and not by each write. */
static bool move_processes(const char *from, const char *to, struct error *error)
{
    error_format(error, "cannot move the processes of %s", from);
    for (int round = 0; round < MOVE_ROUND_LIMIT; round++) {
        SCOPED(words_free) struct words processes = {0};
        cgroup_read(from, "cgroup.procs", &processes);
        if (processes.count == 0)
            return true;
        bool all_moved = true;
        for (size_t i = 0; i < processes.count; i++)
            all_moved &= cgroup_write(to, "cgroup.procs", processes.items[i], error);
        if (!all_moved)
            usleep(POLL_INTERVAL);
    }
    return false;
}

/* False while it has processes. */
static bool remove_run(const char *path)
{
    return (rmdir(PATH("%s" COMMAND, path)) == 0 || errno != EBUSY) &&
           (rmdir(path) == 0 || errno != EBUSY);
}

/* For runs that were killed together with their removers. */
static void remove_abandoned(const char *base)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(base, PREFIX "????????????????", &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        SCOPED_DESCRIPTOR unused = lock(matches.gl_pathv[i], LOCK_NB);
        if (unused >= 0)
            remove_run(matches.gl_pathv[i]);
    }
}

static void restore_base(const char *base)
{
    struct path others = path_format("%s/" CGROUP_OTHERS, base);
    struct error ignored;
    if (access(others.text, F_OK) < 0 ||
        cgroup_read_count(base, "cgroup.stat", "nr_descendants") != 1 ||
        !cgroup_write(base, "cgroup.subtree_control", "-memory -pids -cpu", &ignored))
        return;
    /* A process that is exiting cannot be moved, and keeps the cgroup busy for a moment. */
    for (int round = 0; round < MOVE_ROUND_LIMIT && move_processes(others.text, base, &ignored) &&
                        rmdir(others.text) < 0;
         round++)
        usleep(POLL_INTERVAL);
}

static _Noreturn void become_remover(const struct cgroup *cgroup, int channel)
{
    signals_block_all();
    setsid();
    prctl(PR_SET_NAME, "keyhole-cgroup");
    dup2(channel, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);

    char byte = 0;
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    /* If the run was killed, the sandbox's processes are still dying. */
    for (int i = 0; i < POLL_LIMIT && !remove_run(cgroup->path); i++)
        usleep(POLL_INTERVAL);
    if (lock(cgroup->base, 0) >= 0) {
        remove_abandoned(cgroup->base);
        restore_base(cgroup->base);
    }
    _exit(EXIT_SUCCESS);
}

static bool start_remover(struct cgroup *cgroup, struct error *error)
{
    int ends[2] = {-1, -1};
    bool ok = (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
               (cgroup->remover = fork()) >= 0) ||
              error_system(error, "cannot start the process that removes the cgroup");
    if (ok && cgroup->remover == 0)
        become_remover(cgroup, ends[1]);
    cgroup->remover_channel = ends[0];
    descriptor_close(&ends[1]);
    return ok;
}

static bool list_controllers(const struct cgroup *cgroup, struct words *needed, struct error *error)
{
    if (cgroup->limits.memory)
        WORDS_ADD(needed, "memory");
    if (cgroup->limits.processes)
        WORDS_ADD(needed, "pids");
    if (cgroup->limits.cpu_percent)
        WORDS_ADD(needed, "cpu");
    SCOPED(words_free) struct words present = {0};
    cgroup_read(cgroup->base, "cgroup.controllers", &present);
    for (size_t i = 0; i < needed->count; i++) {
        if (!words_have(&present, needed->items[i]))
            return error_set(error, "the %s controller is not delegated to %s", needed->items[i],
                             cgroup->base);
    }
    return true;
}

static bool make_folder(const char *path, struct error *error)
{
    return mkdir(path, 0755) == 0 || errno == EEXIST || error_system(error, "cannot make %s", path);
}

static bool enable_controllers(const struct cgroup *cgroup, struct error *error)
{
    const char *base = cgroup->base;
    SCOPED(words_free) struct words needed = {0};
    struct path others = path_format("%s/" CGROUP_OTHERS, base);
    /* Only the machine's root cgroup has no type, and it may keep its processes. */
    bool is_root = access(PATH("%s/cgroup.type", base), F_OK) < 0;
    bool ok =
        list_controllers(cgroup, &needed, error) &&
        (is_root || (make_folder(others.text, error) && move_processes(base, others.text, error)));
    for (size_t i = 0; ok && i < needed.count; i++)
        ok = cgroup_write(base, "cgroup.subtree_control", PATH("+%s", needed.items[i]), error);
    return ok;
}

static bool set_limit(const char *path, const char *file, uint64_t value, struct error *error)
{
    return value == 0 || cgroup_write(path, file, PATH("%" PRIu64, value), error);
}

/* Otherwise a command at its limit would go on to fill the machine's swap space. */
static bool forbid_swap(const char *path, struct error *error)
{
    struct sysinfo machine;
    return cgroup_write(path, "memory.swap.max", "0", error) ||
           (sysinfo(&machine) == 0 && machine.totalswap == 0);
}

static bool set_limits(const char *path, const struct resource_limits *limits, struct error *error)
{
    uint64_t quota = limits->cpu_percent * (CPU_PERIOD / 100);
    return set_limit(path, "memory.max", limits->memory, error) &&
           (!limits->memory || forbid_swap(path, error)) &&
           set_limit(path, "pids.max", limits->processes, error) &&
           (!quota ||
            cgroup_write(path, "cpu.max", PATH("%" PRIu64 " %d", quota, CPU_PERIOD), error)) &&
           set_limit(path, "cgroup.max.descendants", 1, error);
}

static bool build(struct cgroup *cgroup, struct error *error)
{
    SCOPED_DESCRIPTOR base = lock(cgroup->base, 0);
    if (base < 0)
        return error_system(error, "cannot lock %s", cgroup->base);
    remove_abandoned(cgroup->base);
    if (!enable_controllers(cgroup, error) || !make_folder(cgroup->path, error) ||
        !set_limits(cgroup->path, &cgroup->limits, error) ||
        !make_folder(PATH("%s" COMMAND, cgroup->path), error))
        return false;
    cgroup->in_use = lock(cgroup->path, LOCK_NB);
    cgroup->entrance = open(PATH("%s" COMMAND "/cgroup.procs", cgroup->path), O_WRONLY | O_CLOEXEC);
    return (cgroup->in_use >= 0 && cgroup->entrance >= 0) ||
           error_system(error, "cannot open %s", cgroup->path);
}

struct cgroup *cgroup_new(const struct resource_limits *limits, const struct view *view,
                          struct error *error)
{
    SCOPED_STRING name =
        format_string(PREFIX "%08x%08x", randombytes_random(), randombytes_random());
    char *base = delegation_find(view, name, error);
    if (!base)
        return NULL;
    struct cgroup *cgroup = allocate(sizeof *cgroup);
    *cgroup = (struct cgroup){
        .limits = *limits,
        .base = base,
        .path = format_string("%s/%s", base, name),
        .in_use = -1,
        .entrance = -1,
        .remover_channel = -1,
    };
    if (start_remover(cgroup, error) && build(cgroup, error))
        return cgroup;
    cgroup_free(cgroup);
    return NULL;
}

int cgroup_entrance(const struct cgroup *cgroup)
{
    return cgroup->entrance;
}

void cgroup_report(const struct cgroup *cgroup)
{
    const struct resource_limits *limits = &cgroup->limits;
    const char *path = cgroup->path;
    /* oom_kill alone would also count what was killed because the machine ran out. */
    uint64_t kills = cgroup_read_count(path, "memory.events", "oom_kill");
    if (limits->memory && cgroup_read_count(path, "memory.events", "oom") > 0)
        report("the command hit its limit of %" PRIu64 " MiB of memory (--memory), and the kernel "
               "killed %" PRIu64 " of its processes",
               limits->memory >> 20, kills);
    if (limits->processes && cgroup_read_count(path, "pids.events", "max") > 0)
        report("the command hit its limit of %" PRIu64 " processes and threads (--processes)",
               limits->processes);
    if (limits->cpu_percent && cgroup_read_count(path, "cpu.stat", "nr_throttled") > 0)
        report("the command was slowed by its CPU limit of %g (--cpus)",
               (double)limits->cpu_percent / 100);
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    descriptor_close(&cgroup->entrance);
    descriptor_close(&cgroup->in_use);
    if (cgroup->remover > 0) {
        shutdown(cgroup->remover_channel, SHUT_RDWR);
        process_reap(cgroup->remover);
    }
    descriptor_close(&cgroup->remover_channel);
    free(cgroup->path);
    free(cgroup->base);
    free(cgroup);
}
