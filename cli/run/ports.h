/* `run --publish` and `--host-port`, and a running sandbox's answer to `keyhole publish`. */
#pragma once

#include "cli/arguments.h"
#include "sandbox/network/publish/published.h"
#include "sandbox/runner/sandbox.h"
#include "supervisor/supervisor.h"

#define PORTS_HELP                                                                                 \
    "  --publish PORT       open the command's server on this machine's localhost; PORT may be\n"  \
    "                       HOST_PORT:PORT; may be repeated\n"                                     \
    "  --host-port PORT     let it reach this port of this machine's localhost; may be repeated\n"

/* {0} has no flags. */
struct ports {
    struct port_mapping *wanted;
    size_t wanted_count;
    struct words host_port_rules; /* the policy's options point into these */

    struct sandbox *sandbox;
    struct audit_log *log;
    const char *name;
    struct published published;
};

/* False if the current flag is another one. */
bool ports_take(struct ports *ports, struct policy_options *policy, struct arguments *arguments);

/* Publishes what the flags and the policy name. The arguments last until ports_close(). */
MUST_CHECK bool ports_open(struct ports *ports, struct sandbox *sandbox,
                           struct supervisor *supervisor, const struct supervisor_options *options,
                           struct error *error);
/* As the supervisor's `publish`. */
MUST_CHECK bool ports_change(struct ports *ports, const struct publish_request *request,
                             struct error *error);
void ports_close(struct ports *ports);
void ports_free(struct ports *ports);
