/* What a token endpoint's reply means. No I/O. */
#pragma once

#include <time.h>

#include "policy/token_recipe.h"

#define TOKEN_LENGTH_LIMIT ((size_t)16 * 1024)

/* In seconds. */
enum {
    TOKEN_LIFETIME_DEFAULT = 5 * 60,
    TOKEN_LIFETIME_LIMIT = 24 * 60 * 60,
    TOKEN_RETRY_LIMIT = 60 * 60,
};

/* {0} is empty. */
struct tokens {
    uint32_t lifetime;
    uint32_t retry_after; /* after a failure: the seconds for which not to ask again */
    struct buffer access;
    struct buffer refresh; /* empty if none came */
};

/*
 * `refresh` may be filled even on failure, and must then still be saved: the old one is spent. A
 * message quotes nothing of the reply but its status and an error code that OAuth defines.
 */
MUST_CHECK bool token_reply_read(enum token_grant grant, unsigned status, struct slice body,
                                 time_t now, struct tokens *tokens, struct error *error);
void tokens_free(struct tokens *tokens);

/* The seconds that a Retry-After asks for, up to the limit; or 0. */
uint32_t token_retry_after(struct slice value, time_t now);

/* Not empty, within the limit, and printable ASCII with no space at either end. */
static inline bool token_is_valid(struct slice token)
{
    for (size_t i = 0; i < token.length; i++) {
        if ((uint8_t)token.data[i] < ' ' || (uint8_t)token.data[i] > '~')
            return false;
    }
    return token.length > 0 && token.length <= TOKEN_LENGTH_LIMIT &&
           slice_trim(token).length == token.length;
}
