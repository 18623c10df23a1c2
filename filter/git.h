/* What the parts of the git inspector share. filter/git.c decides which of them a request is for.
 */
#pragma once

#include "filter/exchange.h"
#include "policy/git_commands.h"

/* filter/git_push.c, for the filter's members of the same names. */
MUST_CHECK bool git_push_head(struct exchange *exchange, struct http_head *head, bool is_plain,
                              bool has_rules);
void git_push_end(struct exchange *exchange, struct failure *failure);
/* Whether the push is waiting for more, and its client has none or will not mark the end. */
bool git_push_has_ended(const struct exchange *exchange);

/* filter/git_created.c. Whether this tenant has created the ref in the push's repository. */
bool git_created_has(const struct exchange *exchange, struct slice ref);
/* If the reply says that this command worked, its ref is remembered or forgotten. */
void git_created_expect(struct exchange *exchange, struct http_head *head,
                        struct git_command command);
