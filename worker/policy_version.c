#include "worker/policy_version.h"

#include <stdlib.h>

#include "ipc/policy_file.h"
#include "lib/net/tls.h"
#include "worker/child_process.h"

static void open_context(struct worker *worker, const void *message)
{
    policy_context_open(worker, *(struct policy_version *const *)message);
}

/* Policies that trust the same roots share one context, and so one index of them. */
static SSL_CTX *make_tls(struct child_process *process, const struct policy *policy,
                         struct error *error)
{
    LIST_EACH (link, &process->versions) {
        const struct policy_version *other = CONTAINER_OF(link, struct policy_version, link);
        if (slice_equal(other->policy->roots, policy->roots) && SSL_CTX_up_ref(other->tls))
            return other->tls;
    }
    return tls_origin_context_new(buffer_slice(&process->system_roots), policy->roots, error);
}

bool policy_version_stage(struct child_process *process, const struct control_message *message,
                          struct error *error)
{
    struct policy *policy = policy_file_read(message->descriptor, error);
    SSL_CTX *tls = policy ? make_tls(process, policy, error) : NULL;
    if (!tls) {
        policy_free(policy);
        return false;
    }
    struct policy_version *version = allocate(process->type->version_size);
    *version = (struct policy_version){.process = process,
                                       .generation = message->generation,
                                       .policy = policy,
                                       .tls = tls,
                                       .context_count = process->worker_count};
    list_append(&process->versions, &version->link);
    table_put(&process->by_generation, table_key(&version->generation), version);
    for (size_t i = 0; i < process->worker_count; i++)
        worker_post(process->workers[i], open_context, &version, sizeof(struct policy_version *));
    return true;
}

struct policy_version *policy_version_find(const struct child_process *process, uint32_t generation)
{
    return table_get(&process->by_generation, table_key(&generation));
}

void policy_version_keep(struct child_process *process, uint32_t generation, bool is_default)
{
    struct policy_version *version = policy_version_find(process, generation);
    REQUIRE(version);
    version->is_kept = true;
    if (is_default)
        process->default_generation = generation;
}

struct commit {
    uint32_t default_generation;
    size_t count;
    uint32_t generations[];
};

static void commit_policy_contexts(struct worker *worker, const void *message)
{
    const struct commit *commit = message;
    ticket_cache_review(worker);
    policy_contexts_commit(worker, commit->generations, commit->count, commit->default_generation);
}

void policy_versions_commit(struct child_process *process)
{
    size_t size = sizeof(struct commit) + process->versions.count * sizeof(uint32_t);
    struct commit *commit = allocate(size);
    commit->default_generation = process->default_generation;
    LIST_EACH (link, &process->versions) {
        struct policy_version *version = CONTAINER_OF(link, struct policy_version, link);
        if (version->is_kept)
            commit->generations[commit->count++] = version->generation;
        version->is_kept = false;
    }
    for (size_t i = 0; i < process->worker_count; i++)
        worker_post(process->workers[i], commit_policy_contexts, commit, size);
    free(commit);
}

static void count_down(void *argument)
{
    struct policy_version *version = argument;
    if (--version->context_count > 0)
        return;
    if (version->process->type->close_version)
        version->process->type->close_version(version);
    list_remove(&version->link);
    table_remove(&version->process->by_generation, table_key(&version->generation));
    SSL_CTX_free(version->tls);
    policy_free(version->policy);
    free(version);
}

void policy_version_release(struct policy_version *version)
{
    loop_post(version->process->workers[0]->loop, count_down, version);
}
