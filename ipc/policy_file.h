/* A policy on its way from the supervisor to a child process. */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* The contents of CONTROL_POLICY's descriptor, and back. `roots` is what `upstream.ca_file` holds.
 */
void policy_file_write(const struct policy_source *source, struct slice roots,
                       struct buffer *output);
MUST_CHECK struct policy *policy_file_read(int descriptor, struct error *error);
