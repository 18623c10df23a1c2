/* The proxy: the process that parses what agents send. It holds no secret and no CA key. */
#pragma once

#include "ipc/admission.h"
#include "proxy/connection_slot.h"
#include "proxy/record_budget.h"
#include "worker/child_process.h"
#include "worker/leaves.h"

struct proxy {
    struct child_process process;
    struct address gateway;
    /* Clients remember the addresses of tcp:// hosts, so those outlast reloads. Null if none. */
    struct policy *gateway_policy;
    struct list acceptors;
    struct admission admission;
    SSL_CTX *port_tls; /* the first worker's; null unless the TCP ports speak TLS */
    struct connection_slots slots;
    size_t next_worker;
    size_t client_limit; /* for each worker */
    struct interception interception;
};

struct proxy_worker {
    struct worker worker;
    struct list arrivals;
    struct record_budget refused_arrivals;
    struct list clients;
    struct list unauthenticated; /* connection slots, oldest first */
    struct leaves leaves;
    struct connect_client launcher; /* asks the supervisor for sessions */
};

struct proxy_policy_context {
    struct policy_context policy_context;
    struct mint_budgets mint_budgets;
};

static inline struct proxy *proxy_of(const struct worker *worker)
{
    return CONTAINER_OF(worker->process, struct proxy, process);
}

static inline struct proxy_worker *proxy_worker_of(struct worker *worker)
{
    return CONTAINER_OF(worker, struct proxy_worker, worker);
}

/* `serve` has a gateway only with gates. */
static inline bool proxy_serves_run(const struct proxy *proxy)
{
    return proxy->gateway.family != ADDRESS_NONE && !proxy->process.gates.first;
}

/* The policy that gives tcp:// hosts their addresses there, or null. `gate` is null under `run`. */
const struct policy *proxy_addresses(const struct proxy *proxy, const struct gate *gate);
/* False, with `destination` untouched, unless the address is one of a tcp:// host. */
bool proxy_find_dialled(const struct proxy *proxy, const struct gate *gate,
                        const struct endpoint *dialled, struct destination *destination);

int proxy_main(void);
