/*
 * The policy that keyhole remembers for a working folder. It is an ordinary policy file, in the
 * state folder, where no sandbox can reach it.
 */
#pragma once

#include "lib/base/words.h"

/* That of the current folder, for the caller to free. Null if it has none. */
char *remembered_find(void);

/* Whether the text lists this preset in a comment, which is how a "no" is kept. */
bool remembered_declines(struct slice text, const char *preset);

/*
 * Makes the file if need be, and adds presets, each as NAME or NAME=HOST. Those in `declined`
 * become comments. Gives its path, for the caller to free.
 */
MUST_CHECK char *remembered_add(const struct words *accepted, const struct words *declined,
                                struct error *error);
