/*
 * An allowed API plus an attacker's own key is an upload service. These find such keys in the
 * fields and parameters of requests to a host that has secrets bound. No I/O.
 */
#pragma once

#include "config/policy.h"
#include "lib/http/message.h"

/* The name of the first field that holds a credential other than a placeholder; or empty. */
struct slice foreign_find_field(const struct policy *policy, secret_set bound,
                                const struct http_fields *fields);

/*
 * The same for the parameters of a query (PLACE_QUERY) or a form (PLACE_FORM). Frameworks merge the
 * two, so the places of either kind count in both. The well-known names count in a query only.
 */
struct slice foreign_find_parameter(const struct policy *policy, secret_set bound,
                                    enum place_kind kind, struct slice parameters);
