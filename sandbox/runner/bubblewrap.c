#include "sandbox/runner/bubblewrap.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "sandbox/files/exposure.h"
#include "sandbox/files/libraries.h"
#include "sandbox/runner/shim.h"

/* Never through PATH, which may lead into a folder that an agent has written to. */
static const char *const locations[] = {"/usr/bin/bwrap", "/bin/bwrap", "/usr/local/bin/bwrap"};

static const char *const entry_flags[] = {
    [ENTRY_READ_ONLY] = "--ro-bind-fd", [ENTRY_WRITABLE] = "--bind-fd", [ENTRY_FILE] = "--file",
    [ENTRY_OVERLAY] = "--ro-bind-data", [ENTRY_LINK] = "--symlink",     [ENTRY_DEVICES] = "--dev",
    [ENTRY_PROCESSES] = "--proc",       [ENTRY_DEVICE] = "--dev-bind",
};

static const struct {
    const char *symptom;
    const char *advice;
} remedies[] = {
    {"Unknown option", "this bubblewrap is too old; install 0.10 or later, or your distribution's "
                       "update that adds --bind-fd"},
    {"namespace", NAMESPACE_ADVICE},
    {"uid map", NAMESPACE_ADVICE},
    {"mount proc", "a container must leave /proc unmasked (for Docker, --security-opt "
                   "systempaths=unconfined)"},
};

const char *bubblewrap_locate(void)
{
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        if (access(locations[i], X_OK) == 0)
            return locations[i];
    }
    return locations[0];
}

static void add_entry(struct words *command, const struct view_entry *entry)
{
    if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_OVERLAY)
        WORDS_ADD(command, "--perms", entry->is_executable ? "0755" : "0644");
    WORDS_ADD(command, entry_flags[entry->kind]);
    if (entry->kind == ENTRY_LINK)
        WORDS_ADD(command, entry->source);
    else if (entry->kind == ENTRY_DEVICE)
        WORDS_ADD(command, entry->target);
    else if (entry->descriptor >= 0)
        words_add_format(command, "%d", entry->descriptor);
    WORDS_ADD(command, entry->target);
}

bool owns_kernel_settings(void)
{
    struct stat status;
    return stat("/proc/sys", &status) < 0 || status.st_uid == geteuid();
}

bool bubblewrap_make_command(const struct view *view, const struct scratch *scratch,
                             bool makes_namespaces, int channel, struct words *command,
                             struct error *error)
{
    const char *program = bubblewrap_locate();
    if (access(program, X_OK) < 0)
        return error_set(error, "%s is missing; install the package bubblewrap", locations[0]);
    if (!exposure_check_unwritable(view, "bubblewrap", program, error))
        return false;

    /* The network namespace belongs to the outer user namespace, out of the command's reach. */
    WORDS_ADD(command, program, "--unshare-user", "--cap-drop", "ALL");
    WORDS_ADD(command, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup");
    WORDS_ADD(command, "--die-with-parent", "--as-pid-1");
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == ENTRY_SCRATCH)
            scratch_add_mount(scratch, i, entry->target, command);
        else
            add_entry(command, entry);
        if (entry->kind == ENTRY_DEVICES)
            scratch_add_mount(scratch, i, "/dev/shm", command);
    }

    /*
     * Root needs no capability to write /proc/sys/kernel/core_pattern, or the files of a cgroup
     * file system that it mounts in a user namespace of its own. A nested bubblewrap needs both
     * such a namespace and a fresh, writable /proc, so root cannot have one. For a runner that
     * needs namespaces, the shim closes those ways itself.
     */
    bool nests = makes_namespaces && geteuid() == 0;
    if (nests)
        WORDS_ADD(command, "--cap-add", "ALL");
    else if (owns_kernel_settings())
        WORDS_ADD(command, "--remount-ro", "/proc", "--disable-userns");

    /* These two are in memory, and have no useful bound. The devices stay writable. */
    WORDS_ADD(command, "--remount-ro", "/dev", "--remount-ro", "/");
    WORDS_ADD(command, "--chdir", view->working_folder, "--");
    libraries_add_own_command(command);
    WORDS_ADD(command, SHIM_COMMAND);
    if (nests)
        WORDS_ADD(command, SHIM_NEST_FLAG);
    words_add_format(command, "%d", channel);
    return true;
}

static bool keep(int descriptor)
{
    return descriptor < 0 || fcntl(descriptor, F_SETFD, 0) == 0;
}

/* The shim closes whatever else comes along, before there is a command to inherit it. */
void bubblewrap_execute(const struct words *command, const struct view *view, int channel,
                        int complaints, struct error *error)
{
    bool ok = keep(channel) && dup2(complaints, STDERR_FILENO) >= 0 && chdir("/") == 0;
    for (size_t i = 0; ok && i < view->count; i++)
        ok = keep(view->entries[i].descriptor);
    if (ok)
        execve(command->items[0], command->items, (char *[]){NULL});
    error_format_system(error, "cannot start %s", command->items[0]);
}

void bubblewrap_explain(struct slice complaint, struct error *error)
{
    error_format(error, "cannot set up the sandbox: %.*s", SLICE_PRINT(complaint));
    for (size_t i = 0; i < COUNT_OF(remedies); i++) {
        if (strstr(error->message, remedies[i].symptom)) {
            error_format(error, "%s; %s", error->message, remedies[i].advice);
            return;
        }
    }
}
