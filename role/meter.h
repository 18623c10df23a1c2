/*
 * Counts an exchange against the `limits` that match it. The proxy counts every exchange, and the
 * broker counts its own again, since it cannot trust the proxy to. With no limit in the policy,
 * nothing here allocates, locks or reads the clock.
 *
 * Those that return false have ended the exchange.
 */
#pragma once

#include "role/exchange.h"

/* Reserves the request, its head and its declared length. `head` is null for a tunnel. */
MUST_CHECK bool meter_admit(struct exchange *exchange, const struct http_head *head);
/* For bytes from the client, before they are passed on or held. */
MUST_CHECK bool meter_take(struct exchange *exchange, uint64_t bytes);
MUST_CHECK bool meter_take_trailers(struct exchange *exchange, const struct http_fields *trailers);
/* The request is leaving, with all that has been taken so far. */
void meter_depart(struct exchange *exchange);
/* After a reload: counts what has yet to leave against the new limits, or ends the exchange. */
void meter_review(struct exchange *exchange);
/* `refund` says that the broker sent nothing of what this role has passed to it. */
void meter_close(struct exchange *exchange, bool refund);
