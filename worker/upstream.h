/*
 * Takes requests to their origins: over a pooled connection, or a new one from the connector,
 * whose TLS it verifies. It belongs to one loop and one policy.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/http/end.h"
#include "policy/decision.h"
#include "worker/connect_client.h"

struct upstream;

/* What has become of a request, for its owner. */
struct upstream_report {
    /* May be null. Asked once `address` is known; a refusal ends the request, unsent. */
    struct failure (*review)(struct upstream_report *report);
    struct address address;
    bool is_own_address; /* it is this machine's */
    bool sent;           /* whether any of the request was handed to a connection */
};

/* `tls` is from tls_origin_context_new(). All three outlive the result. */
struct upstream *upstream_new(struct connect_client *connector, const struct policy *policy,
                              SSL_CTX *tls);
/* Sets the number of connections that are kept for reuse. */
void upstream_limit_pool(struct upstream *upstream, size_t connections);
/* Every exchange must have been closed. */
void upstream_free(struct upstream *upstream);

/*
 * An end for one request, which the caller links at once. `destination` and `report` must last
 * while it is linked.
 */
struct http_end *upstream_open(struct upstream *upstream, const struct destination *destination,
                               struct upstream_report *report);
