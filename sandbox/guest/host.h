/*
 * The process that starts the runner and holds the sandbox's end of the link, a fork of the shim.
 * All that the guest can ask of it is a connection to the sandbox's loopback.
 */
#pragma once

#include "sandbox/runner/launch.h"

/* In the shim. If the guest fails later, the host says so on the shim's channel. */
MUST_CHECK bool host_start(const struct launch *launch, struct error *error);
/* What the calls below need, or -1. It is close-on-exec. */
int host_descriptor(void);

/* A socket that leads to a new session in the guest, or -1. */
MUST_CHECK int host_open_session(struct error *error);
/* Has this port of the sandbox's loopback lead to the guest's. Until then it keeps `pipe` open. */
void host_publish(int port, int pipe);
/* Waits a little for what the guest's servers have sent, which would otherwise end with it. */
void host_drain(void);
