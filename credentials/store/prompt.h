/* Asks for one line on a terminal, without showing it. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Fills the empty `answer` with at most `limit` bytes. A paste of several lines is an error, and
 * none of it is left for the shell. The terminal is restored before Ctrl-C or a signal takes
 * effect.
 */
MUST_CHECK bool prompt_hidden(const char *question, size_t limit, struct buffer *answer,
                              struct error *error);
