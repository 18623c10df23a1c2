/*
 * A client's socket in a proxy that has tenants, from accept() to close(). It stands until it is
 * seated as some tenant's. Standing sockets have a quarter of the slots and a short deadline, and
 * the oldest makes way for a new one: those who show no ticket, or whose tenant is at its cap,
 * cannot keep anybody out. Where the proxy has no tenants there are no seats, and these take null.
 */
#pragma once

#include <pthread.h>

#include "lib/http/end.h"
#include "role/tenant.h"

/* Each tenant's connections on all workers. {0} is empty. */
struct seating {
    pthread_mutex_t lock;
    struct portions tenants;
};

struct seat;

/* For a new socket. The seat goes with `*lease`, which its holder ends when the socket closes. */
struct seat *seat_open(struct worker *worker, struct lease **lease, int descriptor);

/*
 * A refusal if the tenant has no room. It may be asked again, and for another tenant. With no
 * tenant, nothing changes.
 */
struct failure seat_take(struct seat *seat, struct tenant *tenant);
