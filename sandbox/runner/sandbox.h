/*
 * One sandbox, seen from outside. It is built in steps, so that the CA is made while the network
 * is, the proxy starts while bubblewrap works, and the command runs only once the proxy is there:
 *
 *     keyhole run ── bubblewrap ── shim ── command
 *
 * All four share a process group (but see group.h). The sandbox dies with the thread that made it.
 */
#pragma once

#include "sandbox/files/view.h"
#include "sandbox/network/gateway.h"
#include "sandbox/resources/resources.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/launch.h"
#include "sandbox/runner/runner.h"

struct sandbox;

/*
 * Starts on the gateway, and does not wait. Call it while the process has one thread, descriptors 0
 * to 2 are open, and SIGCHLD is not ignored. `resources` must outlive it.
 */
MUST_CHECK struct sandbox *sandbox_new(const struct view *view, const struct policy *policy,
                                       const struct runner *runner, struct resources *resources,
                                       struct error *error);

/* Starts bubblewrap, after view_fill_trust(). Returns as soon as the gateway listens. */
MUST_CHECK bool sandbox_build(struct sandbox *sandbox, struct error *error);

/* They stay the sandbox's. */
const struct listener *sandbox_sockets(const struct sandbox *sandbox, size_t *count);

/* Waits until the sandbox is complete. */
MUST_CHECK bool sandbox_await_ready(struct sandbox *sandbox, struct error *error);
/* Has the ready sandbox run the command, with our standard streams. */
MUST_CHECK bool sandbox_start(struct sandbox *sandbox, const struct launch *launch,
                              struct error *error);

/* Readable when sandbox_next_event() would not wait. */
int sandbox_descriptor(const struct sandbox *sandbox);
/* A note about the command, with NOTE_EXITED for both kinds of exit. False if the sandbox failed.
 */
MUST_CHECK bool sandbox_next_event(struct sandbox *sandbox, struct note *event,
                                   struct error *error);

/* For a signal that this process got. The command gets it, unless it has by the process group. */
void sandbox_pass_signal(struct sandbox *sandbox, int number);

/* Has the started sandbox fork a monitor (exec.h) on this channel, which stays the caller's. */
MUST_CHECK bool sandbox_exec(struct sandbox *sandbox, int channel, struct error *error);

/* For a port that is published. It may be called before the start. */
void sandbox_publish(struct sandbox *sandbox, uint16_t port);

/* Ends all that the command has left running, and waits until that has gone. */
void sandbox_empty(struct sandbox *sandbox);
/* The same, and waits for the kernel to take the mounts apart too. */
void sandbox_end(struct sandbox *sandbox);
/* Ends it too. Takes null. */
void sandbox_free(struct sandbox *sandbox);
