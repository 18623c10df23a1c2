#include "worker/ticket_cache.h"

#include <stdlib.h>

#include "filter/review.h"
#include "lib/base/file.h"
#include "worker/child_process.h"

enum {
    CACHE_LIMIT = 1024,
    /* Milliseconds. Timers follow neither a change of the date nor the machine's sleep. */
    LONGEST_WAIT = 10 * 1000,
};

static void release_tenant(void *tenant)
{
    tenant_release(tenant);
}

static void review(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, holders.review);
    review_exchanges(worker);
    if (worker->role->type->review_tickets)
        worker->role->type->review_tickets(worker);
}

void holders_review(struct worker *worker)
{
    if (worker->holders.verifier)
        task_schedule(worker->loop, &worker->holders.review);
}

/* A verifier on its way to every worker. The last one to take it frees this. */
struct change {
    struct verifier *verifier;
    bool must_confirm;
    atomic_size_t pending;
    struct delivery {
        struct change *change;
        struct worker *worker;
    } deliveries[WORKER_LIMIT];
};

static void take_change(void *argument)
{
    struct change *change = ((struct delivery *)argument)->change;
    struct worker *worker = ((struct delivery *)argument)->worker;
    struct holders *holders = &worker->holders;
    verifier_release(holders->verifier);
    holders->verifier = verifier_hold(change->verifier);
    holders->tenants.limit = CACHE_LIMIT;
    holders->tenants.release = release_tenant;
    holders->review.run = review;
    holders_review(worker);
    if (atomic_fetch_sub(&change->pending, 1) > 1)
        return;
    if (change->must_confirm)
        control_tell(CONTROL_VERIFIER_TAKEN, 0, NULL);
    verifier_release(change->verifier);
    free(change);
}

/* The supervisor has parsed it already, and going on with the last one would undo a revocation. */
void holders_take_verifier(struct role *role, int descriptor, bool must_confirm)
{
    struct error error;
    struct buffer encoded = {0};
    struct verifier *verifier = descriptor_read_all(descriptor, BUFFER_LIMIT / 4, &encoded, &error)
                                    ? verifier_decode(buffer_slice(&encoded), &error)
                                    : NULL;
    if (!verifier)
        fatal("cannot take the keys and revocations: %s", error.message);
    buffer_free(&encoded);

    REQUIRE(role->worker_count > 0);
    struct change *change = allocate(sizeof *change);
    change->verifier = verifier;
    change->must_confirm = must_confirm;
    atomic_init(&change->pending, role->worker_count);
    for (size_t i = 0; i < role->worker_count; i++) {
        change->deliveries[i] = (struct delivery){change, role->workers[i]};
        worker_post(role->workers[i], take_change, &change->deliveries[i]);
    }
}

/* False if it has expired. */
static bool await_expiry(struct tenant *tenant)
{
    uint64_t now = audit_clock() / 1000;
    uint64_t expires = tenant->checked.ticket.expires;
    if (now < expires)
        timer_set(&tenant->expiry, size_min(expires - now, LONGEST_WAIT));
    return now < expires;
}

static void on_expiry_due(struct timer *timer)
{
    struct tenant *tenant = CONTAINER_OF(timer, struct tenant, expiry);
    if (!await_expiry(tenant))
        task_schedule(tenant->worker->loop, &tenant->worker->holders.review);
}

static struct tenant *make_tenant(struct worker *worker, struct slice text,
                                  const struct signed_ticket *checked)
{
    struct tenant *tenant =
        tenant_new(slice_of(checked->ticket.policy), slice_of(checked->ticket.holder));
    tenant->ticket = arena_copy(&tenant->arena, text);
    tenant->checked = *checked;
    tenant->worker = worker;
    timer_init(&tenant->expiry, worker->loop, on_expiry_due);
    await_expiry(tenant);
    return tenant;
}

struct failure holders_admit(struct worker *worker, struct slice text, struct tenant **tenant)
{
    struct holders *holders = &worker->holders;
    REQUIRE(holders->verifier);
    *tenant = cache_get(&holders->tenants, text, 0);
    if (!*tenant) {
        struct signed_ticket checked;
        const char *problem = verifier_authenticate(holders->verifier, text, &checked);
        if (problem)
            return failure_of(REFUSAL_TICKET_REQUIRED, problem);
        *tenant = make_tenant(worker, text, &checked);
        cache_put(&holders->tenants, text, *tenant, UINT64_MAX);
    }
    return tenant_review(worker, tenant_hold(*tenant));
}
