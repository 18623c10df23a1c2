/* From a secret's value to what a login uses. No I/O, and no message quotes the value. */
#pragma once

#include "lib/base/buffer.h"

/* The value is the password, or a postgres:// URL, of which only the password counts. */
MUST_CHECK bool password_extract(struct slice value, struct buffer *password);

/* SASLprep (RFC 4013). As in the server, a password that it refuses is used as it is. */
void password_prepare(struct slice password, struct buffer *prepared);
