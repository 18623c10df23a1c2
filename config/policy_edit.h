/* Adds to a policy's file, and keeps its comments and layout. No I/O. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Inserts a rule under `allow`, unless it is there. The result is read back, and must say all that
 * `text` did and nothing more but the rule. On failure `text` is unchanged. `file` is for messages.
 */
MUST_CHECK bool policy_edit_allow(const char *file, struct buffer *text, struct slice rule,
                                  struct error *error);
