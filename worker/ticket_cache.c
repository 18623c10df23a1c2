#include "worker/ticket_cache.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "worker/child_process.h"
#include "worker/tenant.h"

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
    struct worker *worker = CONTAINER_OF(task, struct worker, ticket_cache.review);
    worker_review_exchanges(worker);
    if (worker->process->type->review_tickets)
        worker->process->type->review_tickets(worker);
}

void ticket_cache_review(struct worker *worker)
{
    if (worker->ticket_cache.verifier)
        task_schedule(worker->loop, &worker->ticket_cache.review);
}

/* A verifier on its way to every worker. The last one to take it frees this. */
struct change {
    struct verifier *verifier;
    bool must_confirm;
    atomic_size_t pending;
};

static void take_change(struct worker *worker, const void *message)
{
    struct change *change = *(struct change *const *)message;
    struct ticket_cache *ticket_cache = &worker->ticket_cache;
    verifier_release(ticket_cache->verifier);
    ticket_cache->verifier = verifier_hold(change->verifier);
    ticket_cache->tenants.limit = CACHE_LIMIT;
    ticket_cache->tenants.release = release_tenant;
    ticket_cache->review.run = review;
    ticket_cache_review(worker);
    if (atomic_fetch_sub(&change->pending, 1) > 1)
        return;
    if (change->must_confirm)
        control_tell(CONTROL_VERIFIER_TAKEN, 0, NULL);
    verifier_release(change->verifier);
    free(change);
}

/* The supervisor has parsed it already, and going on with the last one would undo a revocation. */
void ticket_cache_take_verifier(struct child_process *process, int descriptor, bool must_confirm)
{
    struct error error;
    struct buffer encoded = {0};
    struct verifier *verifier = descriptor_read_all(descriptor, BUFFER_LIMIT / 4, &encoded, &error)
                                    ? verifier_decode(buffer_slice(&encoded), &error)
                                    : NULL;
    if (!verifier)
        fatal("cannot take the keys and revocations: %s", error.message);
    buffer_free(&encoded);

    REQUIRE(process->worker_count > 0);
    struct change *change = allocate(sizeof *change);
    change->verifier = verifier;
    change->must_confirm = must_confirm;
    atomic_init(&change->pending, process->worker_count);
    for (size_t i = 0; i < process->worker_count; i++)
        worker_post(process->workers[i], take_change, &change, sizeof(struct change *));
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
        task_schedule(tenant->worker->loop, &tenant->worker->ticket_cache.review);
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

struct failure ticket_cache_admit(struct worker *worker, struct slice text, struct tenant **tenant)
{
    struct ticket_cache *ticket_cache = &worker->ticket_cache;
    REQUIRE(ticket_cache->verifier);
    *tenant = cache_get(&ticket_cache->tenants, text, 0);
    if (!*tenant) {
        struct signed_ticket checked;
        const char *problem = verifier_authenticate(ticket_cache->verifier, text, &checked);
        if (problem)
            return failure_of(REFUSAL_TICKET_REQUIRED, problem);
        *tenant = make_tenant(worker, text, &checked);
        cache_put(&ticket_cache->tenants, text, *tenant, UINT64_MAX);
    }
    return tenant_review(worker, tenant_hold(*tenant));
}
