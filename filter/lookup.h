/*
 * Lets a filter ask an origin something before it decides. The question is an exchange of its own,
 * for the same tenant, and passes the whole chain: it is judged, counted and logged, and gets its
 * key as any other does. Only the operator is not asked about it.
 */
#pragma once

#include "filter/exchange.h"

/* Whether the exchange's one lookup has ended. `reply` is then its body, or empty if it failed. */
bool lookup_has_ended(const struct exchange *exchange, struct slice *reply);

/* For a filter's `head` in the broker, which returns false and is called again when it has ended.
 */
void lookup_start(struct exchange *exchange, struct http_head *head, struct slice body);

/* For that filter's `release`. */
void lookup_release(struct exchange *exchange);
