/*
 * A connection to the proxy's own port, before it counts as a client: reads a balancer's PROXY
 * header, judges the client's address, and shakes hands if the port speaks TLS. Refusals are
 * recorded within a budget.
 */
#pragma once

#include "proxy/proxy.h"

/*
 * Called on the first worker's thread, for any worker. Takes the socket. `peer` has ADDRESS_NONE
 * for a Unix socket, which only its file's mode guards. With `is_wrong_user`, the connection is
 * logged and closed.
 */
void arrival_give(struct worker *worker, int descriptor, const struct address *peer,
                  bool is_wrong_user);

/* For a worker that is draining: gives each only a moment more. */
void arrivals_drain(struct worker *worker);
