/*
 * Answers /metrics, /healthz and /readyz, one request to a connection. It runs in the supervisor,
 * which is not confined, so the number of clients, the size of a head and a client's time are
 * fixed.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/loop.h"

struct monitor_server;

struct monitor_source {
    void *context;
    /* Null when ready; otherwise a fixed clause, which anyone who can connect may read. */
    const char *(*why_unready)(void *context);
    void (*write_metrics)(void *context, struct buffer *output);
};

/* Takes the listening socket. */
struct monitor_server *monitor_server_new(struct loop *loop, int listener,
                                          struct monitor_source source);
/* Takes null. */
void monitor_server_free(struct monitor_server *server);
