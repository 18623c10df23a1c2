/* Puts secrets where their placeholders are. No I/O. */
#pragma once

#include "config/policy.h"
#include "lib/http/message.h"

/*
 * Swaps the placeholders of `usable` secrets, where each is a whole credential in one of its
 * secret's places. New values are made in `arena`. Returns the secrets that went in.
 */
secret_set swap_headers(const struct policy *policy, const struct vault *vault, secret_set usable,
                        struct http_fields *fields, struct arena *arena);
