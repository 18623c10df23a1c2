/*
 * One edition of a policy at work on one worker: its exchanges, its connections to origins and, in
 * the broker, its secrets. No connection or secret is shared between two policies.
 *
 * A retired realm lasts while it has exchanges, and each of them goes on only if the policy that is
 * now in force under that name allows it too.
 */
#pragma once

#include "worker/policy_version.h"
#include "worker/upstream.h"

struct worker;

/* The role's own realm is longer, and starts with this. */
struct realm {
    struct link link;
    struct worker *worker;
    struct edition *edition;
    const struct policy *policy;
    struct upstream *upstream;
    bool was_in_force;
    bool is_retired;
    uint64_t retired_at;
    size_t exchange_count;
    uint64_t refusals_until; /* its budget for their records, while the log lags */
    struct timer linger;
};

/* These run on the worker's own thread. */
void realm_open(struct worker *worker, struct edition *edition);
void realms_commit(struct worker *worker, const uint32_t *generations, size_t count,
                   uint32_t default_generation);

/* The one in force under this name; or the one of this generation, in any state. Null if none. */
struct realm *realm_named(const struct worker *worker, struct slice name);
struct realm *realm_find(const struct worker *worker, uint32_t generation);

/* Whether it was in force until a moment ago, so that the proxy may not know better yet. */
bool realm_has_just_retired(const struct realm *realm);

/* For exchanges. Nothing else may keep a realm past the current callback. */
void realm_enter(struct realm *realm);
void realm_leave(struct realm *realm);

/* From the first worker's thread: hands a descriptor to that realm, or closes it if there is none.
 */
void realm_give(struct worker *worker, uint32_t generation,
                void (*take)(struct realm *realm, int descriptor), int descriptor);
