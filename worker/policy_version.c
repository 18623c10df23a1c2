#include "worker/policy_version.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/net/tls.h"
#include "worker/child_process.h"

struct opening_order {
    struct worker *worker;
    struct edition *edition;
};

static void open_realm(void *argument)
{
    struct opening_order *order = argument;
    realm_open(order->worker, order->edition);
    free(order);
}

/* Policies that trust the same roots share one context, and so one index of them. */
static SSL_CTX *make_tls(struct role *role, const struct policy *policy, struct error *error)
{
    LIST_EACH (link, &role->editions) {
        const struct edition *other = CONTAINER_OF(link, struct edition, link);
        if (slice_equal(other->policy->roots, policy->roots) && SSL_CTX_up_ref(other->tls))
            return other->tls;
    }
    return tls_origin_context_new(buffer_slice(&role->system_roots), policy->roots, error);
}

/* The first policy comes before confinement. All others have the same `upstream.dns`. */
static bool open_surroundings(struct role *role, const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < role->worker_count; i++) {
        struct worker *worker = role->workers[i];
        if (worker->surroundings.resolver)
            continue;
        if (!surroundings_open(&worker->surroundings, worker->loop, policy, error))
            return false;
        worker->surroundings.reserved_port = role->reserved_port;
        if (role->tenant_connections)
            resolver_be_fair(worker->surroundings.resolver);
    }
    return true;
}

bool edition_stage(struct role *role, const struct control_message *message, struct error *error)
{
    struct policy *policy = control_read_policy(message->descriptor, error);
    SSL_CTX *tls =
        policy && open_surroundings(role, policy, error) ? make_tls(role, policy, error) : NULL;
    if (!tls) {
        policy_free(policy);
        return false;
    }
    struct edition *edition = allocate(role->type->edition_size);
    *edition = (struct edition){.role = role,
                                .generation = message->generation,
                                .policy = policy,
                                .tls = tls,
                                .realm_count = role->worker_count};
    list_append(&role->editions, &edition->link);
    table_put(&role->by_generation, edition_key(&edition->generation), edition);
    for (size_t i = 0; i < role->worker_count; i++) {
        struct opening_order *order = allocate(sizeof *order);
        *order = (struct opening_order){role->workers[i], edition};
        worker_post(role->workers[i], open_realm, order);
    }
    return true;
}

struct edition *edition_find(const struct role *role, uint32_t generation)
{
    return table_get(&role->by_generation, edition_key(&generation));
}

void edition_keep(struct role *role, uint32_t generation, bool is_default)
{
    struct edition *edition = edition_find(role, generation);
    REQUIRE(edition);
    edition->is_kept = true;
    if (is_default)
        role->default_generation = generation;
}

struct commit_order {
    struct worker *worker;
    uint32_t default_generation;
    size_t count;
    uint32_t generations[];
};

static void commit_realms(void *argument)
{
    struct commit_order *order = argument;
    holders_review(order->worker);
    realms_commit(order->worker, order->generations, order->count, order->default_generation);
    free(order);
}

void editions_commit(struct role *role)
{
    for (size_t i = 0; i < role->worker_count; i++) {
        struct commit_order *order =
            allocate(sizeof *order + role->editions.count * sizeof *order->generations);
        order->worker = role->workers[i];
        order->default_generation = role->default_generation;
        LIST_EACH (link, &role->editions) {
            const struct edition *edition = CONTAINER_OF(link, struct edition, link);
            if (edition->is_kept)
                order->generations[order->count++] = edition->generation;
        }
        worker_post(role->workers[i], commit_realms, order);
    }
    LIST_EACH (link, &role->editions)
        CONTAINER_OF(link, struct edition, link)->is_kept = false;
}

static void count_down(void *argument)
{
    struct edition *edition = argument;
    if (--edition->realm_count > 0)
        return;
    if (edition->role->type->close_edition)
        edition->role->type->close_edition(edition);
    list_remove(&edition->link);
    table_remove(&edition->role->by_generation, edition_key(&edition->generation));
    SSL_CTX_free(edition->tls);
    policy_free(edition->policy);
    free(edition);
}

void edition_release(struct edition *edition)
{
    loop_post(edition->role->workers[0]->loop, count_down, edition);
}
