/*
 * A client's socket, from accept() to close(), and who pays for what waits to be sent on it.
 *
 * It stands until it is authenticated as some tenant's. Unauthenticated sockets have a quarter of
 * the slots and a short deadline, and the oldest makes way for a new one: those who show no ticket,
 * or whose tenant is at its cap, cannot keep anybody out. Where the proxy has no tenants, a socket
 * stands until its first request, and makes way only when all slots are taken.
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

/* Before connection_slot_open(). False if all slots are taken, and nobody can be made to leave. */
MUST_CHECK bool connection_slot_make_room(struct worker *worker);
/* For a new socket. The connection slot goes with `*lease`, which its holder ends when the socket
 * closes. */
struct connection_slot *connection_slot_open(struct worker *worker, struct lease **lease,
                                             int descriptor);

/*
 * A refusal if the tenant has no room. It may be asked again, and for another tenant. With no
 * tenant, nothing changes.
 */
struct failure connection_slot_take(struct connection_slot *slot, struct tenant *tenant);
/* The same, when a request or a tunnel begins. */
struct failure connection_slot_use(struct connection_slot *slot, struct tenant *tenant);
