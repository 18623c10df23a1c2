/*
 * Turns tickets into tenants. Each worker of the proxy and the broker does this for itself, keeps a
 * bounded number of those whose signature it has checked, and ends their work when they expire.
 */
#pragma once

#include "lib/base/cache.h"
#include "lib/http/end.h"
#include "lib/net/loop.h"
#include "policy/ticket/verifier.h"

struct child_process;
struct tenant;
struct worker;

/* One per worker. {0} takes no tickets. */
struct ticket_cache {
    struct verifier *verifier; /* in force */
    struct cache tenants;      /* by their ticket's text */
    struct task review;
};

/* Takes a CONTROL_VERIFIER, on the first worker's thread. Work on a revoked ticket then ends. */
void ticket_cache_take_verifier(struct child_process *process, int descriptor, bool must_confirm);
/* Ends, in this turn of the loop, the work of tickets that are no longer good. */
void ticket_cache_review(struct worker *worker);

/*
 * {0} if the ticket may be used now. `tenant` is a new reference whenever the signature is good,
 * so that the refusal of an expired or revoked ticket can say whose it was; otherwise it is null.
 */
MUST_CHECK struct failure ticket_cache_admit(struct worker *worker, struct slice text,
                                             struct tenant **tenant);
