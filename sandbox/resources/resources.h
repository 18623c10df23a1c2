/* How much of the machine a sandbox may take: the defaults, and the limits that were asked for. */
#pragma once

#include "sandbox/resources/scratch.h"

struct resources {
    struct scratch scratch;
    struct cgroup *cgroup; /* null unless a limit was asked for */
    int process_limit;     /* the default; 0 if the cgroup has one */
};

/* Fails if a limit cannot be enforced. Call it while the process has one thread and no secret. */
MUST_CHECK struct resources *resources_new(const struct resource_limits *limits,
                                           const struct view *view, const char *state_folder,
                                           struct error *error);
/* In the process that becomes bubblewrap, inside its user namespace. */
MUST_CHECK bool resources_prepare_sandbox(const struct resources *resources,
                                          const struct view *view, struct error *error);
/* To the shim, for limits_receive(). On failure errno says why. */
MUST_CHECK bool resources_send(const struct resources *resources, int channel);
/* Reports each limit that the command has hit. These two take null. */
void resources_report(const struct resources *resources);
void resources_free(struct resources *resources);
