/* Signed JSON Web Tokens (RFC 7519), with which an App or a service account proves itself. */
#pragma once

#include "lib/base/buffer.h"

/* Adds the token. `claims` is a JSON object; `key_id` may be empty. The algorithm is RS256. */
MUST_CHECK bool jwt_sign(struct slice key_pem, struct slice key_id, struct slice claims,
                         struct buffer *token, struct error *error);
