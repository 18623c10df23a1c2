#include "proxy/connection_slot.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "proxy/proxy.h"

enum {
    UNAUTHENTICATED_TIMEOUT = 10 * 1000, /* milliseconds */
};

struct connection_slot {
    struct lease lease;
    struct worker *worker;
    int descriptor;
    struct link unauthenticated;
    struct timer deadline;
    struct tenant *tenant; /* these three are null unless it is authenticated */
    struct tenant_quota *here;
    struct tenant_quota *overall; /* under the slots' lock */
};

static size_t count_unauthenticated_room(const struct worker *worker)
{
    return size_max(1, proxy_of(worker)->client_limit / 4);
}

/* Whoever has the socket by now sees it end, and closes it in the usual way. */
static void evict(struct timer *timer)
{
    struct connection_slot *slot = CONTAINER_OF(timer, struct connection_slot, deadline);
    timer_cancel(timer);
    list_remove(&slot->unauthenticated);
    (void)shutdown(slot->descriptor, SHUT_RDWR);
}

static void add_unauthenticated(struct connection_slot *slot)
{
    struct list *unauthenticated = &proxy_worker_of(slot->worker)->unauthenticated;
    if (!slot->worker->process->tenant_connections) {
        list_append(unauthenticated, &slot->unauthenticated);
        return;
    }
    /* Half is left for sockets that have been evicted but are not yet closed. */
    if (unauthenticated->count > count_unauthenticated_room(slot->worker) / 2)
        evict(&CONTAINER_OF(unauthenticated->first, struct connection_slot, unauthenticated)
                   ->deadline);
    list_append(unauthenticated, &slot->unauthenticated);
    timer_set(&slot->deadline, UNAUTHENTICATED_TIMEOUT);
}

static void release_tenant(struct connection_slot *slot)
{
    if (!slot->here)
        return;
    charge_move(&slot->lease.unsent, &slot->worker->process->accounts.common);
    struct connection_slots *slots = &proxy_of(slot->worker)->slots;
    pthread_mutex_lock(&slots->lock);
    tenant_quota_give_back(slot->overall, RESOURCE_CONNECTIONS, 1);
    tenant_quota_release(slot->overall);
    pthread_mutex_unlock(&slots->lock);
    tenant_quota_give_back(slot->here, RESOURCE_CONNECTIONS, 1);
    tenant_quota_release(slot->here);
    tenant_release(slot->tenant);
    slot->tenant = NULL;
    slot->here = slot->overall = NULL;
}

static void close_slot(struct lease *lease)
{
    struct connection_slot *slot = CONTAINER_OF(lease, struct connection_slot, lease);
    charge_set(&lease->unsent, 0);
    release_tenant(slot);
    list_remove(&slot->unauthenticated);
    timer_cancel(&slot->deadline);
    free(slot);
}

bool connection_slot_make_room(struct worker *worker)
{
    size_t limit = proxy_of(worker)->client_limit;
    struct link *oldest = proxy_worker_of(worker)->unauthenticated.first;
    if (worker->client_count < limit)
        return true;
    /* An evicted socket keeps its descriptor until the next turn. */
    if (!oldest || worker->client_count > limit + limit / 8)
        return false;
    evict(&CONTAINER_OF(oldest, struct connection_slot, unauthenticated)->deadline);
    return true;
}

struct connection_slot *connection_slot_open(struct worker *worker, struct lease **lease,
                                             int descriptor)
{
    struct connection_slot *slot = allocate(sizeof *slot);
    *slot = (struct connection_slot){
        .lease.end = close_slot, .worker = worker, .descriptor = descriptor};
    slot->lease.unsent.account = &worker->process->accounts.common;
    timer_init(&slot->deadline, worker->loop, evict);
    *lease = &slot->lease;
    add_unauthenticated(slot);
    return slot;
}

/* Null at the cap. */
static struct tenant_quota *count_overall(struct proxy *proxy, const struct tenant *tenant)
{
    pthread_mutex_lock(&proxy->slots.lock);
    struct tenant_quota *overall =
        tenant_quota_hold(&proxy->slots.tenants, tenant->policy, tenant->sandbox);
    if (overall->used[RESOURCE_CONNECTIONS] >= proxy->process.tenant_connections ||
        !tenant_quota_take(overall, RESOURCE_CONNECTIONS, 1, SIZE_MAX)) {
        tenant_quota_release(overall);
        overall = NULL;
    }
    pthread_mutex_unlock(&proxy->slots.lock);
    return overall;
}

static struct failure assign_to_tenant(struct connection_slot *slot, struct tenant_quota *here,
                                       struct tenant *tenant)
{
    struct proxy *proxy = proxy_of(slot->worker);
    size_t capacity = proxy->client_limit - count_unauthenticated_room(slot->worker);
    if (!tenant_quota_take(here, RESOURCE_CONNECTIONS, 1, capacity))
        return failure_of(REFUSAL_OVERLOADED, "this tenant has its share of the connections open");
    struct tenant_quota *overall = count_overall(proxy, tenant);
    if (!overall) {
        tenant_quota_give_back(here, RESOURCE_CONNECTIONS, 1);
        return failure_of(
            REFUSAL_OVERLOADED,
            "this tenant has as many connections open as --tenant-connections allows");
    }
    release_tenant(slot);
    slot->tenant = tenant_hold(tenant);
    slot->here = here;
    slot->overall = overall;
    charge_move(&slot->lease.unsent, here->account);
    list_remove(&slot->unauthenticated);
    timer_cancel(&slot->deadline);
    return (struct failure){0};
}

struct failure connection_slot_take(struct connection_slot *slot, struct tenant *tenant)
{
    if (!slot || !tenant || tenant == slot->tenant || !slot->worker->process->tenant_connections)
        return (struct failure){0};
    struct tenant_quota *here =
        tenant_quota_hold(&slot->worker->quotas, tenant->policy, tenant->sandbox);
    bool is_authenticated = here == slot->here;
    struct failure failure =
        is_authenticated ? (struct failure){0} : assign_to_tenant(slot, here, tenant);
    if (is_authenticated || failure.refusal)
        tenant_quota_release(here);
    return failure;
}

struct failure connection_slot_use(struct connection_slot *slot, struct tenant *tenant)
{
    if (slot && !slot->worker->process->tenant_connections)
        list_remove(&slot->unauthenticated);
    return connection_slot_take(slot, tenant);
}
