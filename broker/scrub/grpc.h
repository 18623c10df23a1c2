/*
 * Passes on the length-prefixed messages of gRPC and gRPC-Web with the secrets in each overwritten,
 * in constant memory. Prefixes stay as they are, and a finished message is never held back.
 *
 * Each call gives {0}, or the failure with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/scanner.h"
#include "lib/http/end.h"

struct grpc_scrub;

/* `model` is an unused scanner, which says what to search for and where hits go. */
ALLOCATES struct grpc_scrub *grpc_scrub_new(const struct scanner *model, struct http_end *client);
MUST_CHECK struct failure grpc_scrub_write(struct grpc_scrub *scrub, struct slice data);
/* What is held back of an unfinished message is never sent. */
MUST_CHECK struct failure grpc_scrub_finish(const struct grpc_scrub *scrub);
/* Takes null. */
void grpc_scrub_free(struct grpc_scrub *scrub);
