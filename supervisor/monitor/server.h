/*
 * Answers /metrics, /healthz and /readyz, one request to a connection. It runs in the supervisor,
 * which is not confined, so the number of clients, the size of a head and a client's time are
 * fixed.
 */
#pragma once

#include "supervisor/accept_loop.h"
#include "supervisor/monitor/metrics.h"

/* Set the first three. It lives in its owner. */
struct monitor_server {
    struct loop *loop;
    struct metrics *metrics;
    /* Null when ready; otherwise a fixed clause, which anyone who can connect may read. */
    const char *(*why_unready)(struct monitor_server *server);

    struct accept_loop accept_loop;
    struct list clients; /* oldest first */
};

/* Takes the listening socket. */
void monitor_server_start(struct monitor_server *server, int listener);
/* Does nothing to one that was not started. */
void monitor_server_stop(struct monitor_server *server);
