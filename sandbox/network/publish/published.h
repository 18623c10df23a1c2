/* The ports of one sandbox that are open on the host's loopback. Each has a relay: see relay.h. */
#pragma once

#include <sys/types.h>

#include "ipc/listener.h"
#include "policy/policy.h"

#define PUBLISHED_LIMIT 32

struct published_port {
    struct port_mapping mapping;
    pid_t relay;
    int channel;
};

/* {0} has none. */
struct published {
    struct published_port ports[PUBLISHED_LIMIT];
    size_t count;
};

/* The one that has this port of the host, or null. A port whose relay has died is forgotten. */
struct published_port *published_find(struct published *published, uint16_t host_port);

/* Returns once the port listens. `sockets` are the sandbox's. This process must have one thread. */
MUST_CHECK struct published_port *published_add(struct published *published,
                                                struct port_mapping mapping,
                                                const struct listener *sockets, size_t socket_count,
                                                struct error *error);
/* Closes the port and its connections at once. */
void published_remove(struct published *published, struct published_port *port);

/* Once the command has ended: gives clients a moment to take its last bytes, and closes all. */
void published_close(struct published *published);
