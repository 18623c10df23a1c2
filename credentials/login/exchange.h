/* Makes a login out of a client's exchange with a token endpoint. No I/O. */
#pragma once

#include <time.h>

#include "lib/base/buffer.h"

enum login_step {
    LOGIN_OTHER,
    LOGIN_GRANT, /* it trades an authorization code or a device code */
    LOGIN_REFRESH,
};

/* Either body may be a form or JSON. */
struct login_exchange {
    struct slice url;
    struct slice authorization;
    struct slice request;
    struct slice reply;
};

enum login_step login_step_of(struct slice request);

/*
 * Adds what the store and the profile are to hold. `login` stays empty if the reply has no access
 * token, and `profile` if it has no id token. False if it has a token that cannot be kept.
 */
MUST_CHECK bool login_from_exchange(const struct login_exchange *exchange, time_t now,
                                    struct buffer *login, struct buffer *profile);
