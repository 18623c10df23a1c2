/* What the two inspectors of model APIs share: one reads bodies, and the other WebSockets. */
#pragma once

#include "filter/exchange.h"
#include "filter/model_request.h"

/* Of a body or a message. The largest batch that any of the vendors takes. */
#define MODEL_REQUEST_LIMIT ((size_t)256 * 1024 * 1024)

/* Zeroed memory that lasts as long as the exchange, and is charged to its tenant. */
void *model_allocate(struct exchange *exchange, size_t size);

/* Judges all that was found. False if any is refused: `reason` then says why. */
MUST_CHECK bool model_permits(struct exchange *exchange, struct model_request *request,
                              struct buffer *reason);
