/* The names under which `keyhole login` stores logins, and what of them is no secret. No I/O. */
#pragma once

#include "lib/base/buffer.h"

/* In the state folder. It has a login's profile, if there is one, under the login's name. */
#define LOGIN_FOLDER "logins"
#define LOGIN_PROFILE_LIMIT ((size_t)32 * 1024)

/* Adds the store's name for the login to `service`: a word, or mcp=HOST/PATH in canonical form. */
void login_write_name(struct slice service, struct buffer *name);
bool is_login_name(struct slice store_name);
bool is_mcp_login_name(struct slice store_name);

/* Who is logged in, for a client that reads this from its credentials file. */
struct login_profile {
    struct slice account;
    struct slice claims; /* of the id token, in base64url */
};

/* Whether both parts are safe within a JSON string. The account may be empty. */
bool login_profile_is_valid(struct login_profile profile);
void login_profile_encode(struct login_profile profile, struct buffer *text);
MUST_CHECK bool login_profile_decode(struct slice text, struct login_profile *profile);

/* Tells an access token from its successors, and gives nothing of it away. */
struct token_fingerprint {
    char text[17];
};
struct token_fingerprint token_fingerprint(struct slice token);
