/*
 * The proxy's exchanges, and the filters that it supplies to the chain (filter/chain.c).
 *
 * If an exchange ends in a refusal before any reply, the exchange itself sends the client a whole
 * reply that says so. A codec therefore only ever passes replies on, or sees them cut short.
 */
#pragma once

#include "proxy/route.h"
#include "worker/worker.h"

/* Links `client` to a new exchange. `route` must last until the head has been sent. */
void proxy_exchange_open(struct worker *worker, const struct route *route, struct http_end *client);

/* Ends the exchange that `client` is linked to, for a fault that the client's codec has found. */
void proxy_exchange_fail(struct http_end *client, struct failure failure);
/* Whether an ask rule covers the linked exchange, and the proxy knows of no approval. */
bool proxy_exchange_may_await_approval(const struct http_end *client);

/*
 * Judges a CONNECT. If it is refused, `client` gets the reply as from any exchange. One that is
 * accepted leaves no record: the requests inside it do.
 */
MUST_CHECK bool proxy_exchange_connect(struct worker *worker, const struct route *route,
                                       struct http_end *client, const struct http_head *head,
                                       struct destination *tunnel);

/* Refuses a request or a CONNECT unjudged. With no `client` and no `head`, it only records. */
void proxy_exchange_turn_away(struct worker *worker, const struct route *route,
                              struct http_end *client, struct http_head *head,
                              struct failure failure);

/* Records a connection that was refused before it came to HTTP. */
void proxy_record_refusal(struct worker *worker, const struct route *route, enum refusal refusal);
