/*
 * Basic authentication has two halves, and servers take a key from either. This judges the half
 * that stands beside a placeholder. No I/O.
 */
#include "broker/request/foreign.h"

/* A random key has long runs, capitals inside them, many digits, or letters after digits. */
enum {
    SHORT_LIMIT = 15, /* too little for a key, whatever its shape */
    NAME_LIMIT = 64,
    LETTER_LIMIT = 20, /* in one word */
    DIGIT_LIMIT = 12,  /* in all */
};

/* What the registries of Google and Azure want with a token. */
static bool is_well_known(struct slice name)
{
    return slice_is(name, "oauth2accesstoken") ||
           slice_is(name, "00000000-0000-0000-0000-000000000000");
}

/* Such as gitlab+deploy-token-12, robot$site+ci and Jane.Doe@example.com. */
static bool is_made_of_words(struct slice name)
{
    size_t letters = 0;
    size_t digits = 0;
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (ascii_is_digit(c)) {
            digits++;
        } else if (slice_has(SLICE("-_.+@$/[]\\ "), c)) {
            letters = 0;
        } else if (!ascii_is_letter(c) || (i > 0 && ascii_is_digit(name.data[i - 1])) ||
                   (letters > 0 && c != ascii_lower(c)) || ++letters > LETTER_LIMIT) {
            return false;
        }
    }
    return name.length <= NAME_LIMIT && digits <= DIGIT_LIMIT;
}

bool basic_half_is_name(const struct secret *secret, struct slice half)
{
    if (secret->user_count == 0)
        return half.length <= SHORT_LIMIT || is_made_of_words(half) || is_well_known(half);
    for (size_t i = 0; i < secret->user_count; i++) {
        if (slice_equal(secret->users[i], half))
            return true;
    }
    return half.length == 0;
}
