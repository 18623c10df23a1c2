/* Turns what the user wrote for `hide` and `reveal` into the patterns of sandbox/workspace/rules.h.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

/* As in gitignore(5), a name alone matches at any depth, and a path starts at the working folder.
 */
MUST_CHECK bool patterns_make(const struct view *view, const char *home,
                              const struct words *written, bool is_hiding, struct words *patterns,
                              struct error *error);
