#include "sandbox/runner/group.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/filter.h"

/* Version 6 of Landlock's interface, which the headers that we build with may predate. */
struct ruleset_attributes {
    uint64_t handled_files;
    uint64_t handled_network;
    uint64_t scopes;
};

enum {
    /* For a standard stream that is a Unix socket: it belongs to the host's network namespace. */
    SCOPE_ABSTRACT_SOCKETS = 1 << 0,
    SCOPE_SIGNALS = 1 << 1,
};

/* No rule on files: one would forbid mounts, and with them a nested bubblewrap. */
static int make_ruleset(void)
{
    struct ruleset_attributes attributes = {.scopes = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS};
    return (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0U);
}

static bool has_terminal(void)
{
    SCOPED_DESCRIPTOR terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0;
}

/* The command must not lead the group itself, since a leader cannot call setsid(). */
static bool make_group(struct group *group, struct error *error)
{
    group->id = fork();
    if (group->id == 0)
        _exit(setpgid(0, 0) < 0);
    siginfo_t ending;
    return (group->id > 0 && waitid(P_PID, (id_t)group->id, &ending, WEXITED | WNOWAIT) == 0) ||
           error_system(error, "cannot make a process group");
}

bool group_prepare(struct group *group, struct error *error)
{
    *group = (struct group){.guard = GROUP_SCOPED, .ruleset = make_ruleset()};
    if (group->ruleset >= 0)
        return true;
    group->guard = has_terminal() ? GROUP_FILTERED : GROUP_SEPARATE;
    return group->guard == GROUP_FILTERED || make_group(group, error);
}

static bool enter_scope(const struct group *group, struct error *error)
{
    return syscall(SYS_landlock_restrict_self, group->ruleset, 0U) == 0 ||
           error_system(error, "cannot keep the command's signals in the sandbox");
}

bool group_scope_shim(const struct group *group, struct error *error)
{
    return group->guard != GROUP_SCOPED || enter_scope(group, error);
}

bool group_join(const struct group *group, struct error *error)
{
    if (group->guard == GROUP_SCOPED)
        return enter_scope(group, error);
    if (group->guard == GROUP_SEPARATE)
        return setpgid(0, group->id) == 0 ||
               error_system(error, "cannot give the command a process group");
    return filter_load_for_shared_group(error);
}
