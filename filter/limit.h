/*
 * The filter that counts an exchange against the `limits` that match it. The proxy counts every
 * exchange, and the broker counts its own again, since it cannot trust the proxy to. With no limit
 * in the policy, nothing here allocates, locks or reads the clock.
 *
 * A request is reserved when it passes the filter, and spent when it leaves for the origin. One
 * that is refused in between costs nothing.
 */
#pragma once

#include "filter/exchange.h"

/* Counts bytes from the client before they are passed on. False if it has ended the exchange. */
MUST_CHECK bool limit_take(struct exchange *exchange, uint64_t bytes);
/* The request is leaving, with all that has been taken so far. */
void limit_spend(struct exchange *exchange);
/* After a reload: counts what has yet to leave against the new limits, or ends the exchange. */
void limit_review(struct exchange *exchange);
/* A copy of `text` if it is the rule of a limit that counts this exchange, and otherwise empty. */
struct slice limit_find_rule(struct exchange *exchange, struct slice text);
