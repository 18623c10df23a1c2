/*
 * An allowed API plus an attacker's own key is an upload service. These find such keys in requests
 * to a host that has secrets bound. No I/O.
 */
#pragma once

#include "config/policy.h"
#include "lib/http/message.h"

/* Whether any of these secrets claims its hosts for itself. */
bool foreign_is_refused(const struct policy *policy, secret_set bound);

/* The name of the first field that holds a credential other than a placeholder; or empty. */
struct slice foreign_find_field(const struct policy *policy, secret_set bound,
                                const struct http_fields *fields);

/* The same for the parameters of a target's query. */
struct slice foreign_find_parameter(const struct policy *policy, struct slice target);
