/*
 * Allowed services that can carry the agent's data on to somebody else. The lists are advice and
 * cannot be complete; docs/policy.md says what they cover.
 */
#pragma once

#include "policy/rule.h"

/* `text` has the form "cause; fix", and follows the rule in a sentence. */
typedef void relay_handler(void *context, const struct rule *rule, const char *text);

/* Reports each kind of relay that an allowing rule opens and that no deny rule closes. */
void relays_find(const struct policy *policy, const struct rule *rule, relay_handler *handler,
                 void *context);
