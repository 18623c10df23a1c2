/*
 * Whom a connection or an exchange is for: a policy, by name so that it outlasts reloads, and the
 * sandbox that is logged and that limits and approvals count for.
 *
 * A null tenant is the instance itself, with its default policy. Every function here takes null. A
 * tenant belongs to one worker, and only that thread may touch it.
 */
#pragma once

#include "worker/worker.h"

struct tenant {
    struct slice policy;
    struct slice sandbox;
    /* For a ticket's holder: see worker/ticket_cache.h. */
    struct slice ticket; /* its text, for the broker; empty for any other tenant */
    struct signed_ticket checked;
    struct worker *worker;
    struct timer expiry;

    /* Private. */
    size_t references;
    struct arena arena;
};

/* Copies the names. The caller has the one reference. */
struct tenant *tenant_new(struct slice policy, struct slice sandbox);
struct tenant *tenant_hold(struct tenant *tenant);
void tenant_release(struct tenant *tenant);

/* Whether the supervisor has named a gateway's interface with this pair of names. */
bool tenant_is_interface(const struct worker *worker, struct slice policy, struct slice sandbox);

/*
 * Never null. If its policy has gone this is the default policy context, which then serves only to
 * refuse and to record: tenant_review() fails.
 */
struct policy_context *tenant_policy_context(const struct worker *worker,
                                             const struct tenant *tenant);
/* {0} while it may be served. Where tickets are required, the null tenant never may. */
struct failure tenant_review(const struct worker *worker, const struct tenant *tenant);
