/*
 * What `--isolation` chooses. Every command gets the sandbox of sandbox.h. A runner other than
 * `namespace` starts a guest with its own kernel in that sandbox, and commands run only there:
 *
 *     shim ─┬─ stand-in, for each command ─┐
 *           └─ host ◀──────────────────────┘
 *               └─ runsc or qemu ── the guest's process 1 ── session ── monitor ── command
 *
 * The host and process 1 share one byte stream, the link. See sandbox/guest.
 */
#pragma once

#include "sandbox/files/view.h"
#include "sandbox/runner/launch.h"

#define GUEST_COMMAND "internal-guest"

/* In runner.start(): one end of a Unix stream socket pair. */
#define RUNNER_LINK 0

struct runner_options {
    const struct policy *policy;
    struct resource_limits limits; /* as the flags and keys give them; 0 for none */
    bool emulates;
    const char *kernel_folder; /* or null */
};

/* `namespace` has no operations. */
struct runner {
    /*
     * In `keyhole run`, once the view has the shares. Refuses what this runner cannot do, adds to
     * the view what it needs, and adds to `settings` what start() must know.
     */
    bool (*prepare)(const struct runner_options *options, struct view *view, struct words *settings,
                    struct error *error);
    /* May be null. Adds the settings that depend on the complete view. */
    bool (*finish)(const struct view *view, struct words *settings, struct error *error);
    /*
     * In the sandbox, in a process that is under the command's limits and has no terminal, no
     * variables and no blocked signals. Becomes the program that runs the guest, whose process 1
     * is `keyhole GUEST_COMMAND NAME [ARGUMENT]...`. Returns only on failure. If the guest ends
     * or does not come up, the user is shown the last line of standard output and error.
     */
    void (*start)(char **settings, struct error *error);
    /*
     * In that process 1, with those arguments. Leaves it in the sandbox's view, with /proc and
     * /dev/pts, as the user and with no capabilities. Returns its end of the link, or -1. Of its
     * variables, commands get only LD_PRELOAD.
     */
    int (*enter)(char **arguments, struct error *error);
    unsigned start_seconds;      /* how long the guest may take to come up */
    const char *advice;          /* for when it does not */
    bool has_own_loopback;       /* then the link carries published ports and the host's ports */
    bool lacks_terminal_signals; /* then sessions send those for Ctrl-C and a new size */
    bool applies_limits;         /* then the sandbox needs no cgroup for them */
    bool delays_writes;          /* then sessions flush them before they report an exit */
    bool makes_namespaces;       /* which root's sandbox otherwise cannot */
};

extern const struct runner gvisor_runner;
extern const struct runner vm_runner;

const struct runner *runner_of(enum isolation isolation);

/* Calls prepare(), and fills in the launch's part about the guest. */
MUST_CHECK bool runner_prepare(enum isolation isolation, const struct runner_options *options,
                               struct view *view, struct launch *launch, struct error *error);
MUST_CHECK bool runner_finish(const struct view *view, struct launch *launch, struct error *error);
