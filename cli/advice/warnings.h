/* Advice on a valid policy: what is plainly risky, or will not work as written. */
#pragma once

#include "lib/base/words.h"
#include "policy/limit.h"

/* `text` has the form FILE:LINE:COLUMN: warning: cause; fix. It is not yet escaped. */
typedef void warning_handler(void *context, const char *text);

/* Looks up the files that the policy names, and opens none. Gives the number of warnings. */
size_t policy_warn(const struct policy *policy, warning_handler *handler, void *context);

/* Whether some allow or ask rule overlaps the limit's in host, scheme, port and method. */
bool limit_may_apply(const struct policy *policy, const struct limit *limit);

/* For `serve`: adds a sentence for each rule that would name a host port under `run`. */
void policy_list_closed_loopback(const struct policy *policy, struct words *notes);
