/* The parts of a rule, spelt from the agent's text so that none of it acts as syntax. */
#pragma once

#include "policy/decision.h"
#include "policy/rule.h"

/* The fewest methods that a rule can list for this request. None if it cannot list any. */
method_set suggestion_methods(const struct request *request);

void suggestion_write_destination(const struct destination *destination, struct buffer *rule);

/*
 * Adds a pattern that matches only this path, and holds no quote, space or backslash. False, with
 * nothing added, if there is none.
 */
MUST_CHECK bool suggestion_spell_path(struct slice path, struct buffer *pattern);
/* Adds a pattern to a rule that has its destination. */
void suggestion_write_pattern(const struct destination *destination, struct slice pattern,
                              struct buffer *rule);

/* For a rule that may be a pasted base URL: adds the rule for all that is below its path. */
MUST_CHECK bool suggestion_write_below(const struct rule *rule, struct buffer *wider);

/* What the parser of rules refuses as a likely mistake, and a suggestion therefore escapes. */

/* Whether the byte at `index` of a path reads as a router's syntax, such as /:id. */
bool path_is_like_pattern_at(struct slice path, size_t index);
/* Whether a path after an address reads as a prefix length or a netmask, as in 10.2.0.0/24. */
bool path_is_like_netmask(struct slice path);
