/*
 * A compiled policy on its way from the supervisor to a child process, which therefore needs no
 * parser for YAML or for rules. Only the supervisor writes these files, and it seals them, so one
 * that cannot be decoded is a broken invariant.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/*
 * `roots` is what upstream.ca_file holds. The output is the same for the same source and roots, and
 * differs if anything in them does.
 */
void policy_file_write(const struct policy *policy, struct slice roots, struct buffer *output);
/* For one thread of a process. */
MUST_CHECK struct policy *policy_file_read(int descriptor, struct error *error);
