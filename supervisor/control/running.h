/* What a client of the control socket can ask about the sandbox of `keyhole run`. */
#pragma once

#include "sandbox/network/publish/published.h"
#include "sandbox/runner/sandbox.h"
#include "supervisor/control/actions.h"

struct running_sandbox {
    struct sandbox *sandbox;
    const char *folder;
    const struct launch *launch;
    uint64_t started; /* as audit_clock() gives it */
    struct published *published;
};

/*
 * {"folder", "command", "isolation", "started", "ports"}, with each text percent-encoded, and each
 * port as
 * {"host_port", "port"}. `serve` replies with {}.
 */
json_t *running_describe(const struct caller *caller);

/*
 * Logs the request's "program", and has the shim start a monitor (sandbox/runner/exec.h). Returns
 * a failure, or else null, having sent a reply that carries the monitor's channel.
 */
json_t *running_exec(struct caller *caller, const json_t *request);

/* Opens the request's "host_port" for the sandbox's "port", or with "close", closes it. */
json_t *running_publish(const struct caller *caller, const json_t *request);
