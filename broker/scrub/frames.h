/*
 * Passes on a server's WebSocket frames with the secrets in each message overwritten, in constant
 * memory. A message in one frame keeps its header. Fragments are cut anew (RFC 6455 section 5.4),
 * so that control frames need not wait for a word that is held back.
 *
 * Each call gives {0}, or the failure with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/scanner.h"
#include "lib/http/end.h"

struct frame_scrub;

/* `model` is an unused scanner, which says what to search for and where hits go. */
ALLOCATES struct frame_scrub *frame_scrub_new(const struct scanner *model, struct http_end *client);
MUST_CHECK struct failure frame_scrub_write(struct frame_scrub *scrub, struct slice data);
/* What is held back of an unfinished message is never sent. */
MUST_CHECK struct failure frame_scrub_finish(const struct frame_scrub *scrub);
/* Takes null. */
void frame_scrub_free(struct frame_scrub *scrub);
