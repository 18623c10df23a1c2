#include "worker/policy_context.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "worker/child_process.h"

enum {
    LINGER = 2000, /* milliseconds, for requests that are on the wire when it retires */
};

static void close_if_unused(struct timer *timer)
{
    struct policy_context *policy_context = CONTAINER_OF(timer, struct policy_context, linger);
    if (policy_context->exchange_count)
        return;
    const struct child_process_type *type = policy_context->worker->process->type;
    if (type->close_context)
        type->close_context(policy_context);
    upstream_free(policy_context->upstream);
    list_remove(&policy_context->link);
    table_remove(&policy_context->worker->by_generation,
                 table_key(&policy_context->version->generation));
    policy_version_release(policy_context->version);
    free(policy_context);
}

void policy_context_open(struct worker *worker, struct policy_version *version)
{
    const struct child_process_type *type = worker->process->type;
    struct policy_context *policy_context = allocate(type->context_size);
    policy_context->worker = worker;
    policy_context->version = version;
    policy_context->policy = version->policy;
    policy_context->upstream = upstream_new(&worker->connector, version->policy, version->tls);
    timer_init(&policy_context->linger, worker->loop, close_if_unused);
    list_append(&worker->policy_contexts, &policy_context->link);
    table_put(&worker->by_generation, table_key(&version->generation), policy_context);
    if (type->open_context)
        type->open_context(policy_context);
}

/* Idle connections get a quarter of the descriptors, or they could leave none for new work. */
static size_t count_affordable_idle_connections(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur / 4 : 0;
}

void policy_contexts_commit(struct worker *worker, const uint32_t *generations, size_t count,
                            uint32_t default_generation)
{
    size_t idle_connections = count_affordable_idle_connections() / worker->process->worker_count;
    table_free(&worker->in_force);
    for (size_t i = 0; i < count; i++) {
        struct policy_context *policy_context = policy_context_find(worker, generations[i]);
        REQUIRE(policy_context && !policy_context->is_retired);
        policy_context->was_in_force = true;
        table_put(&worker->in_force, policy_context->policy->name, policy_context);
        upstream_limit_pool(policy_context->upstream, idle_connections / count);
    }
    worker->policy_context = policy_context_find(worker, default_generation);
    REQUIRE(worker->policy_context);

    LIST_EACH (link, &worker->policy_contexts) {
        struct policy_context *policy_context = CONTAINER_OF(link, struct policy_context, link);
        if (!policy_context->is_retired &&
            policy_context_named(worker, policy_context->policy->name) != policy_context) {
            policy_context->is_retired = true;
            policy_context->retired_at = clock_now();
            timer_set(&policy_context->linger, LINGER);
        }
    }
    worker_review_exchanges(worker);
}

struct policy_context *policy_context_named(const struct worker *worker, struct slice name)
{
    return table_get(&worker->in_force, name);
}

struct policy_context *policy_context_find(const struct worker *worker, uint32_t generation)
{
    return table_get(&worker->by_generation, table_key(&generation));
}

bool policy_context_has_just_retired(const struct policy_context *policy_context)
{
    return policy_context->was_in_force && policy_context->is_retired &&
           clock_now() - policy_context->retired_at < LINGER;
}

void policy_context_enter(struct policy_context *policy_context)
{
    policy_context->exchange_count++;
}

void policy_context_leave(struct policy_context *policy_context)
{
    if (--policy_context->exchange_count == 0 && policy_context->is_retired)
        timer_set(&policy_context->linger, LINGER);
}
