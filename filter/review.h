/* Judges again, by the policy that is now in force, exchanges that began under an earlier one. */
#pragma once

#include "filter/exchange.h"

/* {0} if its tenant may be served, and by the policy that the exchange has. */
struct failure review_tenant(const struct exchange *exchange);

/*
 * For an exchange that has been allowed. {0} if it may go on. Its secrets and its address count
 * once they are known, so ask again when it has a connection and is about to send.
 */
struct failure review_exchange(const struct exchange *exchange);

/* After a reload, or when a ticket lapses: ends the exchange if it may not go on. */
void review_open_exchange(struct exchange *exchange);
