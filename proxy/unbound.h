/* Refuses a request whose credential is the placeholder of a masked value (policy/unbound.h). */
#pragma once

#include "filter/exchange.h"

/* False if it has ended the exchange. Call it once the destination is known, before judging. */
MUST_CHECK bool unbound_check_request(struct exchange *exchange, const struct http_head *head);
