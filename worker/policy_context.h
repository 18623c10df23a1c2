/*
 * What one worker has for one version of a policy: its exchanges, its connections to origins
 * and, in the broker, its secrets. No connection or secret is shared between two policies.
 *
 * A retired policy context lasts while it has exchanges, and each of them goes on only if the
 * policy that is now in force under that name allows it too.
 */
#pragma once

#include "lib/base/token_bucket.h"
#include "worker/policy_version.h"
#include "worker/upstream.h"

struct worker;

/* A process may have a longer structure that starts with this. */
struct policy_context {
    struct link link;
    struct worker *worker;
    struct policy_version *version;
    const struct policy *policy;
    struct upstream *upstream;
    bool was_in_force;
    bool is_retired;
    uint64_t retired_at;
    size_t exchange_count;
    struct token_bucket refusals; /* limits their records while the log lags */
    struct timer linger;
};

/* These run on the worker's own thread. */
void policy_context_open(struct worker *worker, struct policy_version *version);
void policy_contexts_commit(struct worker *worker, const uint32_t *generations, size_t count,
                            uint32_t default_generation);

/* The one in force under this name; or the one of this generation, in any state. Null if none. */
struct policy_context *policy_context_named(const struct worker *worker, struct slice name);
struct policy_context *policy_context_find(const struct worker *worker, uint32_t generation);

/* Whether it was in force until a moment ago, so that the proxy may not know better yet. */
bool policy_context_has_just_retired(const struct policy_context *policy_context);

/* For exchanges. Nothing else may keep a policy context past the current callback. */
void policy_context_enter(struct policy_context *policy_context);
void policy_context_leave(struct policy_context *policy_context);
