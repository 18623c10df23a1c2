/* What a later policy file may not do to an earlier one. docs/policy.md gives the rules. */
#pragma once

#include "config/document.h"

/*
 * Takes two files' documents. Refuses a second value for a key that holds only one, and a "reveal"
 * after a "hide".
 */
MUST_CHECK bool layers_check_keys(const struct node *earlier, const struct node *later,
                                  struct error *error);

/* `after` is `before` with one more file, which must let no secret go anywhere new. */
MUST_CHECK bool layers_check_secrets(const struct policy *before, const struct policy *after,
                                     const char *file, struct error *error);
