/* The parts of a rule, spelt from the agent's text so that none of it acts as syntax. */
#pragma once

#include "config/destination.h"

void suggestion_write_destination(const struct destination *destination, struct buffer *rule);

/*
 * Adds a pattern that matches only this path, and holds no quote, space or backslash. False, with
 * nothing added, if there is none.
 */
MUST_CHECK bool suggestion_spell_path(struct slice path, struct buffer *pattern);
/* Adds a pattern to a rule that has its destination. */
void suggestion_write_pattern(struct slice pattern, struct buffer *rule);
