#include "worker/policy_context.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "filter/review.h"
#include "lib/base/file.h"
#include "worker/child_process.h"

enum {
    LINGER = 2000, /* milliseconds, for requests that are on the wire when it retires */
};

static void close_if_unused(struct timer *timer)
{
    struct realm *realm = CONTAINER_OF(timer, struct realm, linger);
    if (realm->exchange_count)
        return;
    realm->worker->role->type->close_realm(realm);
    upstream_free(realm->upstream);
    list_remove(&realm->link);
    table_remove(&realm->worker->by_generation, edition_key(&realm->edition->generation));
    edition_release(realm->edition);
    free(realm);
}

void realm_open(struct worker *worker, struct edition *edition)
{
    const struct role_type *type = worker->role->type;
    struct realm *realm = allocate(type->realm_size);
    realm->worker = worker;
    realm->edition = edition;
    realm->policy = edition->policy;
    realm->upstream = upstream_new(&worker->surroundings, edition->policy, edition->tls);
    timer_init(&realm->linger, worker->loop, close_if_unused);
    list_append(&worker->realms, &realm->link);
    table_put(&worker->by_generation, edition_key(&edition->generation), realm);
    type->open_realm(realm);
}

/* Idle connections get a quarter of the descriptors, or they could leave none for new work. */
static size_t count_affordable_idle_connections(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur / 4 : 0;
}

void realms_commit(struct worker *worker, const uint32_t *generations, size_t count,
                   uint32_t default_generation)
{
    size_t idle_connections = count_affordable_idle_connections() / worker->role->worker_count;
    table_free(&worker->in_force);
    for (size_t i = 0; i < count; i++) {
        struct realm *realm = realm_find(worker, generations[i]);
        REQUIRE(realm && !realm->is_retired);
        realm->was_in_force = true;
        table_put(&worker->in_force, realm->policy->name, realm);
        upstream_limit_pool(realm->upstream, idle_connections / count);
    }
    worker->realm = realm_find(worker, default_generation);
    REQUIRE(worker->realm);

    LIST_EACH (link, &worker->realms) {
        struct realm *realm = CONTAINER_OF(link, struct realm, link);
        if (!realm->is_retired && realm_named(worker, realm->policy->name) != realm) {
            realm->is_retired = true;
            realm->retired_at = clock_now();
            timer_set(&realm->linger, LINGER);
        }
    }
    review_exchanges(worker);
}

struct realm *realm_named(const struct worker *worker, struct slice name)
{
    return table_get(&worker->in_force, name);
}

struct realm *realm_find(const struct worker *worker, uint32_t generation)
{
    return table_get(&worker->by_generation, edition_key(&generation));
}

bool realm_has_just_retired(const struct realm *realm)
{
    return realm->was_in_force && realm->is_retired && clock_now() - realm->retired_at < LINGER;
}

void realm_enter(struct realm *realm)
{
    realm->exchange_count++;
}

void realm_leave(struct realm *realm)
{
    if (--realm->exchange_count == 0 && realm->is_retired)
        timer_set(&realm->linger, LINGER);
}

struct gift {
    struct worker *worker;
    uint32_t generation;
    void (*take)(struct realm *realm, int descriptor);
    int descriptor;
};

static void open_gift(void *argument)
{
    struct gift *gift = argument;
    struct realm *realm = realm_find(gift->worker, gift->generation);
    if (realm)
        gift->take(realm, gift->descriptor);
    else
        descriptor_close(&gift->descriptor);
    free(gift);
}

void realm_give(struct worker *worker, uint32_t generation,
                void (*take)(struct realm *realm, int descriptor), int descriptor)
{
    struct gift *gift = allocate(sizeof *gift);
    *gift = (struct gift){worker, generation, take, descriptor};
    worker_post(worker, open_gift, gift);
}
