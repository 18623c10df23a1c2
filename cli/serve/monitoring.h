/* `serve --metrics` and `--drain-delay`: what a balancer or an orchestrator sees of an instance. */
#pragma once

#include "cli/arguments.h"
#include "supervisor/monitor/server.h"
#include "supervisor/supervisor.h"

#define MONITORING_HELP                                                                            \
    "  --metrics ADDR:PORT  answer /metrics (Prometheus), /healthz and /readyz there\n"            \
    "  --drain-delay TIME   after SIGTERM, fail /readyz but go on serving for this long, such\n"   \
    "                       as 5s (default: 0s); a second signal ends the delay\n"

/* {0} has neither flag. It lives in its owner. */
struct monitoring {
    struct endpoint endpoint; /* its port is 0 without --metrics */
    uint32_t drain_delay;     /* in milliseconds */

    struct monitor_server server;
    int mark; /* see lib/net/reserved_port.h */
    struct approvals_watch approvals;
    struct supervisor *supervisor; /* only while the instance wants new clients */
    bool is_withdrawn;
    struct timer delay;
};

/* False if the current flag is another one. */
bool monitoring_take(struct monitoring *monitoring, struct arguments *arguments);

/* Listens, and fills in its part of the options. Close it in any case, before the loop is freed. */
MUST_CHECK bool monitoring_open(struct monitoring *monitoring, struct loop *loop,
                                struct supervisor_options *options, struct error *error);
void monitoring_close(struct monitoring *monitoring);

/* The supervisor has started. */
void monitoring_begin(struct monitoring *monitoring, struct supervisor *supervisor);
/* Fails /readyz for good, and stops the loop: after the delay if this is the first signal and it is
 * SIGTERM, and otherwise at once. */
void monitoring_withdraw(struct monitoring *monitoring, int signal_number);
