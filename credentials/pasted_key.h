/* A key as people paste it into a prompt or a file. No I/O, and no result quotes the key. */
#pragma once

#include "lib/base/slice.h"

/* Without the white space and invisible characters at its ends, which no key has. */
struct slice pasted_key_trim(struct slice text);

/*
 * Null, or "cause; fix" if a trimmed text holds more than the key of the secret `name`. Text of
 * several lines, such as a PEM key, is left to whatever parses it.
 */
MUST_CHECK const char *pasted_key_doubt(struct slice key, struct slice name);
