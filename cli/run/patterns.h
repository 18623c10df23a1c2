/* Turns the user's `hide` and `reveal` entries into patterns for sandbox/workspace/rules.h. */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

/* As in gitignore(5), a bare name matches at any depth, and a path from the working folder. */
MUST_CHECK bool patterns_make(const struct view *view, const struct words *written, bool is_hiding,
                              struct words *patterns, struct error *error);
