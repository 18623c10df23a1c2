/*
 * A client's socket, from accept() to close(), and whose memory budget its unsent bytes use.
 *
 * A connection is unauthenticated until it shows a ticket. Such connections share a quarter of the
 * slots and have a short deadline, and the oldest is evicted for a new one. So clients with no
 * ticket, or whose tenant is at its cap, cannot keep anybody out. With no tenants, a connection
 * counts as unauthenticated until its first request, and is evicted only when all slots are taken.
 */
#pragma once

#include <pthread.h>

#include "lib/http/end.h"
#include "worker/tenant.h"

/* Each tenant's connections on all workers. {0} is empty. */
struct connection_slots {
    pthread_mutex_t lock;
    struct tenant_quotas tenants;
};

struct connection_slot;

/* Call it before connection_slot_open(). False if all slots are taken and none can be evicted. */
MUST_CHECK bool connection_slot_make_room(struct worker *worker);
/* For a new socket. The slot is freed when the socket's holder closes it and ends `*lease`. */
struct connection_slot *connection_slot_open(struct worker *worker, struct lease **lease,
                                             int descriptor);

/*
 * A refusal if the tenant has no room. It may be asked again, and for another tenant. With no
 * tenant, nothing changes.
 */
struct failure connection_slot_take(struct connection_slot *slot, struct tenant *tenant);
/* The same, when a request or a tunnel begins. */
struct failure connection_slot_use(struct connection_slot *slot, struct tenant *tenant);
