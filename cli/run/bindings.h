/* Tells the masker which values are the policy's secrets, without this process holding one. */
#pragma once

#include "lib/base/buffer.h"
#include "supervisor/store_reader.h"

/*
 * Adds the bytes for `struct masker`; none for a policy without secrets. Files and the store are
 * read in a short-lived child. A secret that has a helper, or cannot be read, is matched by name.
 *
 * It may unlock the store. Start with {.key = -1, .may_prompt = true}, give the same `store` to the
 * supervisor, and close its key in the end. A wrong passphrase is an error.
 */
MUST_CHECK bool run_make_bindings(const struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE],
                                  struct store_access *store, bool without_secrets,
                                  struct buffer *bindings, struct error *error);
