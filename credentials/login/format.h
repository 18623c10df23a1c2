/* A stored login, as docs/formats.md describes it. No I/O. */
#pragma once

#include <time.h>

#include "lib/base/buffer.h"

/* What is absent is empty or 0. The slices are borrowed. */
struct login {
    struct slice access_token;
    struct slice refresh_token;
    struct slice token_url;
    struct slice client_id;
    struct slice client_secret;
    struct slice auth; /* "basic" if the client's secret goes in Authorization */
    struct slice resource;
    uint64_t refresh_at; /* in Unix time, as is the next */
    uint64_t expires_at;
};

/* Whether it can be stored, and then read back and used. */
bool login_is_valid(const struct login *login);
void login_encode(const struct login *login, struct buffer *text);
MUST_CHECK bool login_decode(struct slice text, struct login *login, struct error *error);

/* For an access token that was issued just now. */
void login_set_lifetime(struct login *login, time_t now, uint32_t seconds);
