/*
 * The runner for gVisor. runsc picks its own default platform, which is systrap, or ptrace in old
 * releases. Its "host" network is the sandbox's, where only the proxy listens.
 */
#include <fcntl.h>
#include <jansson.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/libraries.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/namespaces.h"
#include "sandbox/runner/runner.h"

/* The guest has a /dev of its own, so it cannot reach runsc's files here. */
#define BUNDLE "/dev/shm/runsc"
#define ROOT BUNDLE "/root"
#define PRELOAD "/.keyhole/gvisor.so"

/* Built from gvisor_preload.c. */
extern const unsigned char gvisor_preload[];
extern const unsigned gvisor_preload_size;

/* Never through PATH, which may lead into a folder that an agent has written to. */
static const char *const locations[] = {"/usr/bin/runsc", "/usr/local/bin/runsc"};

/* The guest caches its root, so what may change outside must be a mount of its own. */
static bool may_change(const struct view_entry *entry)
{
    return entry->kind == ENTRY_SCRATCH || entry->kind == ENTRY_WRITABLE ||
           (entry->kind == ENTRY_READ_ONLY && entry->origin != ORIGIN_SYSTEM);
}

/* A link out of /usr may lead elsewhere in the sandbox than here, such as into the agent's home. */
static bool find_program(const struct view *view, struct words *settings, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        SCOPED_STRING path = realpath(locations[i], NULL);
        if (!path || access(path, X_OK) < 0)
            continue;
        if (!path_is_within(path, "/usr"))
            return error_set(error, "%s leads out of /usr, to %s; put a copy in the link's place",
                             locations[i], path);
        WORDS_ADD(settings, path);
        return exposure_check_unwritable(view, "runsc", locations[i], error);
    }
    return error_set(error, "%s is missing; install the package runsc", locations[0]);
}

/* The settings begin with the program, the words that start keyhole, and "--". */
static bool prepare(const struct runner_options *options, struct view *view, struct words *settings,
                    struct error *error)
{
    if (options->limits.processes)
        return error_set(error,
                         "--processes and sandbox.processes cannot be enforced, since the "
                         "kernel does not see the guest's processes; limit --memory instead");
    if (!find_program(view, settings, error))
        return false;
    libraries_add_own_command(settings);
    WORDS_ADD(settings, "--");
    return view_add_text(view, ENTRY_FILE, PRELOAD,
                         slice_bytes(gvisor_preload, gvisor_preload_size), error);
}

/*
 * The rest are those mounts, each of which brings along what is under it. One more there would stop
 * git's search for its repository. Another run with the same home could also turn its path into a
 * link, which runsc would follow.
 */
static bool list_mounts(const struct view *view, struct words *settings, struct error *error)
{
    for (size_t i = 0; i < view->count; i++) {
        const char *target = view->entries[i].target;
        if (!may_change(&view->entries[i]) || path_find_folder(settings, target))
            continue;
        if (path_is_within(BUNDLE, target) || path_is_within(target, BUNDLE))
            return error_set(error, "%s cannot be shared, since runsc keeps its files in " BUNDLE,
                             target);
        json_auto_t *text = json_string(target);
        if (!text)
            return error_set(error, "runsc cannot mount %s, whose name is not UTF-8", target);
        WORDS_ADD(settings, target);
    }
    return true;
}

static json_t *describe_process(char **words)
{
    SCOPED(words_free) struct words command = {0};
    for (; *words && strcmp(*words, "--") != 0; words++)
        WORDS_ADD(&command, *words);
    WORDS_ADD(&command, GUEST_COMMAND, "gvisor");
    words_add_format(&command, "%u", geteuid());
    words_add_format(&command, "%u", getegid());
    json_t *arguments = json_array();
    for (size_t i = 0; i < command.count; i++)
        (void)json_array_append_new(arguments, json_string(command.items[i]));
    return json_pack("{so ss sb s{sisi} s{}}", "args", arguments, "cwd", "/", "noNewPrivileges",
                     true, "user", "uid", 0, "gid", 0, "capabilities");
}

/* The format is that of the OCI Runtime Specification. */
static bool write_configuration(char **words, struct error *error)
{
    char **targets = words;
    while (strcmp(*targets++, "--") != 0)
        continue;
    struct utsname system;
    REQUIRE(uname(&system) == 0);
    json_t *mounts =
        json_pack("[{ssssss}]", "destination", "/dev/shm", "type", "tmpfs", "source", "tmpfs");
    for (; *targets; targets++)
        (void)json_array_append_new(mounts,
                                    json_pack("{ssssss s[s]}", "destination", *targets, "type",
                                              "bind", "source", *targets, "options", "rbind"));
    json_auto_t *configuration =
        json_pack("{ss ss s{ss} so so}", "ociVersion", "1.0.0", "hostname", system.nodename, "root",
                  "path", ROOT, "process", describe_process(words), "mounts", mounts);
    return json_dump_file(configuration, BUNDLE "/config.json", 0) == 0 ||
           error_system(error, "cannot write runsc's configuration");
}

/* Through the sandbox's /proc, the guest could write to the memory of runsc itself. */
static bool make_root(struct error *error)
{
    return (unshare(CLONE_NEWNS) == 0 && mount("/", ROOT, NULL, MS_BIND | MS_REC, NULL) == 0 &&
            mount("tmpfs", ROOT "/proc", "tmpfs", 0, NULL) == 0 &&
            mount("tmpfs", ROOT "/dev", "tmpfs", 0, NULL) == 0) ||
           error_system(error, "cannot make the guest's root");
}

/* runsc has to be root in its user namespace. Root's sandbox has made it that already. */
static void start(char **settings, struct error *error)
{
    if (!folder_make(ROOT, error) || !write_configuration(settings + 1, error) ||
        (geteuid() != 0 && !namespaces_change_user(0, 0, error)) || !make_root(error))
        return;
    struct words command = {0};
    /* A file that runsc has cached stays open, and the overlay then hides the host's changes to it.
     */
    WORDS_ADD(&command, settings[0], "--dcache=0", "--rootless", "--root", BUNDLE,
              "--ignore-cgroups", "--network=host", "--overlay2=none", "run", "--bundle", BUNDLE,
              "keyhole");
    execve(command.items[0], command.items, (char *[]){NULL});
    error_format_system(error, "cannot start %s", settings[0]);
}

/* To the guest, the user's files are root's. A user namespace gives both their numbers back. */
static int enter(char **arguments, struct error *error)
{
    uint64_t user = 0;
    uint64_t group = 0;
    REQUIRE(arguments[0] && slice_to_number(slice_of(arguments[0]), UINT32_MAX, &user) &&
            arguments[1] && slice_to_number(slice_of(arguments[1]), UINT32_MAX, &group));
    if (user && !namespaces_change_user((uid_t)user, (gid_t)group, error))
        return -1;
    struct statx status;
    if (statx(AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &status) < 0)
        REQUIRE(setenv("LD_PRELOAD", PRELOAD, 1) == 0);
    int link = fcntl(RUNNER_LINK, F_DUPFD_CLOEXEC, 0);
    REQUIRE(link >= 0 && dup2(STDERR_FILENO, RUNNER_LINK) >= 0);
    return link;
}

const struct runner gvisor_runner = {
    .prepare = prepare,
    .finish = list_mounts,
    .start = start,
    .enter = enter,
    .start_seconds = 60,
    .advice = "runsc needs user namespaces, and the use of ptrace",
    .lacks_terminal_signals = true,
    .makes_namespaces = true,
};
