/*
 * Counts an exchange against the `limits` that match it. The proxy counts every exchange, and the
 * broker counts its own again, since it cannot trust the proxy to. With no limit in the policy,
 * nothing here allocates, locks or reads the clock.
 *
 * Those that return false have ended the exchange.
 */
#pragma once

#include "filter/exchange.h"

/*
 * The broker may hold a request for long, so the proxy keeps it reserved until an interim reply
 * with this unassigned status says that it has left. No client sees that reply.
 */
#define METER_STATUS_DEPARTED 199

/* Reserves the request, its head and its declared length. `head` is null for a tunnel. */
MUST_CHECK bool meter_admit(struct exchange *exchange, const struct http_head *head);
/* For bytes from the client, before they are passed on or held. */
MUST_CHECK bool meter_take(struct exchange *exchange, uint64_t bytes);
MUST_CHECK bool meter_take_trailers(struct exchange *exchange, const struct http_fields *trailers);
/* The request is leaving, with all that has been taken so far. */
void meter_depart(struct exchange *exchange);
/* After a reload: counts what has yet to leave against the new limits, or ends the exchange. */
void meter_review(struct exchange *exchange);
/* A copy of `text` if it is the rule of a limit that counts this exchange, and otherwise empty. */
struct slice meter_find_rule(struct exchange *exchange, struct slice text);
/* Frees what is reserved and has not left. */
void meter_close(struct exchange *exchange);
