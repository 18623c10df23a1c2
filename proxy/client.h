/* One accepted connection: identifies its protocol, and runs its codec or starts its tunnel. */
#pragma once

#include "worker/gate.h"
#include "worker/worker.h"

/* Each takes a connected socket: from the proxy's own port, or one that stands in for an origin. */
void client_accept_explicit(struct worker *worker, int descriptor, SSL *outer_tls,
                            const struct address *from);
void client_accept_transparent(struct worker *worker, int descriptor);
/* The same for a socket that nftables has diverted from an origin. */
void client_accept_diverted(struct worker *worker, int descriptor, const struct gate *gate);

/* Closes the connections whose ticket has lapsed. Their exchanges are reviewed apart. */
void clients_review_tickets(struct worker *worker);

/* For a worker that is draining: lets idle clients go. */
void clients_drain(struct worker *worker);
