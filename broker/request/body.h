/* Decides from a request's head whether its body can hold a secret's place, and how. No I/O. */
#pragma once

#include "broker/request/rewrite.h"

bool body_is_needed(const struct rewrite *rewrite, const struct http_head *head);

/* Refuses foreign keys and swaps placeholders. `body` may be null unless it is needed. */
MUST_CHECK struct failure body_rewrite(struct rewrite *rewrite, const struct http_head *head,
                                       struct slice *body);
