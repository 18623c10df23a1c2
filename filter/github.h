/*
 * Asks GitHub what github-write has to know. Nothing that the agent has sent or been sent is
 * believed: the query is keyhole's own, and no answer is kept for a later request.
 */
#pragma once

#include "filter/exchange.h"
#include "filter/github_mutations.h"
#include "policy/operation.h"

/* For a filter's `head`: whether each id belongs to one of the preset's repositories. */
MUST_CHECK bool github_check_targets(struct exchange *exchange,
                                     const struct github_targets *targets);

/* What `is_own` is under the preset: also true of the checkout, and never of the default branch. */
bool github_push_is_own(const struct exchange *exchange, struct operation push);
/* For a push that no rule allows: adds to the reason what the user can do about it. */
void github_advise_on_push(struct exchange *exchange, struct slice ref, struct buffer *reason);
