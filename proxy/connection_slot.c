#include "proxy/connection_slot.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "proxy/proxy.h"

enum {
    STANDING_PATIENCE = 10 * 1000, /* milliseconds */
};

struct seat {
    struct lease lease;
    struct worker *worker;
    int descriptor;
    struct link standing;
    struct timer deadline;
    struct tenant *tenant; /* these three are null unless it is seated */
    struct portion *here;
    struct portion *overall; /* under the seating's lock */
};

static size_t count_standing_room(const struct worker *worker)
{
    return size_max(1, proxy_of(worker)->client_limit / 4);
}

/* Whoever has the socket by now sees it end, and closes it in the usual way. */
static void show_out(struct timer *timer)
{
    struct seat *seat = CONTAINER_OF(timer, struct seat, deadline);
    timer_cancel(timer);
    list_remove(&seat->standing);
    (void)shutdown(seat->descriptor, SHUT_RDWR);
}

static void stand(struct seat *seat)
{
    struct list *standing = &proxy_worker_of(seat->worker)->standing;
    if (!seat->worker->role->tenant_connections) {
        list_append(standing, &seat->standing);
        return;
    }
    /* Half is left for those who have been shown out and are not yet closed. */
    if (standing->count > count_standing_room(seat->worker) / 2)
        show_out(&CONTAINER_OF(standing->first, struct seat, standing)->deadline);
    list_append(standing, &seat->standing);
    timer_set(&seat->deadline, STANDING_PATIENCE);
}

static void vacate(struct seat *seat)
{
    if (!seat->here)
        return;
    charge_move(&seat->lease.unsent, &seat->worker->role->accounts.common);
    struct seating *seating = &proxy_of(seat->worker)->seating;
    pthread_mutex_lock(&seating->lock);
    portion_give_back(seat->overall, RESOURCE_CONNECTIONS, 1);
    portion_release(seat->overall);
    pthread_mutex_unlock(&seating->lock);
    portion_give_back(seat->here, RESOURCE_CONNECTIONS, 1);
    portion_release(seat->here);
    tenant_release(seat->tenant);
    seat->tenant = NULL;
    seat->here = seat->overall = NULL;
}

static void close_seat(struct lease *lease)
{
    struct seat *seat = CONTAINER_OF(lease, struct seat, lease);
    charge_set(&lease->unsent, 0);
    vacate(seat);
    list_remove(&seat->standing);
    timer_cancel(&seat->deadline);
    free(seat);
}

bool seat_make_room(struct worker *worker)
{
    size_t limit = proxy_of(worker)->client_limit;
    struct link *oldest = proxy_worker_of(worker)->standing.first;
    if (worker->client_count < limit)
        return true;
    /* One that is shown out keeps its descriptor until the next turn. */
    if (!oldest || worker->client_count > limit + limit / 8)
        return false;
    show_out(&CONTAINER_OF(oldest, struct seat, standing)->deadline);
    return true;
}

struct seat *seat_open(struct worker *worker, struct lease **lease, int descriptor)
{
    struct seat *seat = allocate(sizeof *seat);
    *seat = (struct seat){.lease.end = close_seat, .worker = worker, .descriptor = descriptor};
    seat->lease.unsent.account = &worker->role->accounts.common;
    timer_init(&seat->deadline, worker->loop, show_out);
    *lease = &seat->lease;
    stand(seat);
    return seat;
}

/* Null at the cap. */
static struct portion *count_overall(struct proxy *proxy, const struct tenant *tenant)
{
    pthread_mutex_lock(&proxy->seating.lock);
    struct portion *overall =
        portion_hold(&proxy->seating.tenants, tenant->policy, tenant->sandbox);
    if (overall->used[RESOURCE_CONNECTIONS] >= proxy->role.tenant_connections ||
        !portion_take(overall, RESOURCE_CONNECTIONS, 1, SIZE_MAX)) {
        portion_release(overall);
        overall = NULL;
    }
    pthread_mutex_unlock(&proxy->seating.lock);
    return overall;
}

static struct failure sit(struct seat *seat, struct portion *here, struct tenant *tenant)
{
    struct proxy *proxy = proxy_of(seat->worker);
    size_t capacity = proxy->client_limit - count_standing_room(seat->worker);
    if (!portion_take(here, RESOURCE_CONNECTIONS, 1, capacity))
        return failure_of(REFUSAL_OVERLOADED, "this tenant has its share of the connections open");
    struct portion *overall = count_overall(proxy, tenant);
    if (!overall) {
        portion_give_back(here, RESOURCE_CONNECTIONS, 1);
        return failure_of(
            REFUSAL_OVERLOADED,
            "this tenant has as many connections open as --tenant-connections allows");
    }
    vacate(seat);
    seat->tenant = tenant_hold(tenant);
    seat->here = here;
    seat->overall = overall;
    charge_move(&seat->lease.unsent, here->account);
    list_remove(&seat->standing);
    timer_cancel(&seat->deadline);
    return (struct failure){0};
}

struct failure seat_take(struct seat *seat, struct tenant *tenant)
{
    if (!seat || !tenant || tenant == seat->tenant || !seat->worker->role->tenant_connections)
        return (struct failure){0};
    struct portion *here = portion_hold(&seat->worker->portions, tenant->policy, tenant->sandbox);
    bool is_seated = here == seat->here;
    struct failure failure = is_seated ? (struct failure){0} : sit(seat, here, tenant);
    if (is_seated || failure.refusal)
        portion_release(here);
    return failure;
}

struct failure seat_use(struct seat *seat, struct tenant *tenant)
{
    if (seat && !seat->worker->role->tenant_connections)
        list_remove(&seat->standing);
    return seat_take(seat, tenant);
}
