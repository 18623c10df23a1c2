/*
 * Takes requests to their origins: over a pooled connection, or a new one that is resolved, guarded
 * and verified. One per worker; made before confinement.
 */
#pragma once

#include "config/decision.h"
#include "lib/http/end.h"
#include "lib/net/loop.h"

struct upstream;

/* For the audit record. */
struct upstream_report {
    struct address address;
    bool sent; /* whether any of the request was handed to a connection */
};

/* The roots are PEM. The policy outlives the result. */
MUST_CHECK struct upstream *upstream_new(struct loop *loop, const struct policy *policy,
                                         struct slice system_roots, struct slice extra_roots,
                                         struct error *error);
/* Lowers the number of connections that are kept for reuse. Call it before the first request. */
void upstream_limit_pool(struct upstream *upstream, size_t connections);
/* Every exchange must have been closed. */
void upstream_free(struct upstream *upstream);

/* For connections that are not HTTP. */
struct dialer *upstream_dialer(const struct upstream *upstream);

/*
 * An end for one request, which the caller links at once. `destination` and `report` must last
 * while it is linked.
 */
struct http_end *upstream_open(struct upstream *upstream, const struct destination *destination,
                               struct upstream_report *report);
