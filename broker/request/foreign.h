/*
 * An allowed API plus an attacker's own key is an upload service. These find such keys in the
 * fields and parameters of requests to a host that has secrets bound. No I/O.
 */
#pragma once

#include "broker/request/rewrite.h"

/* Refuses a field that holds a credential other than a placeholder. */
MUST_CHECK struct failure foreign_check_fields(struct rewrite *rewrite,
                                               const struct http_fields *fields);

/*
 * The name of the first such parameter of a query (PLACE_QUERY) or a form (PLACE_FORM); or empty.
 * Frameworks merge the two, so the places of either kind count in both. The well-known names count
 * in a query only.
 */
struct slice foreign_find_parameter(const struct policy *policy, secret_set bound,
                                    enum place_kind kind, struct slice parameters);

/* The credential's name that a server may take this name of a multipart form's part for; or empty.
 */
struct slice foreign_find_part(const struct policy *policy, secret_set bound, struct slice name);

/* Whether `half` is one of the secret's `users`; or, if it lists none, has the shape of a name. */
bool basic_half_is_name(const struct secret *secret, struct slice half);
