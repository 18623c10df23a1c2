/* Undoes one layer of escapes, and can tell where in the text each decoded byte came from. */
#pragma once

#include "lib/base/buffer.h"

/* The most text that can stand for one byte, as in \u0041. */
#define ESCAPE_GROWTH 6

enum escapes {
    ESCAPES_PERCENT = 1, /* RFC 3986 section 2.1 */
    ESCAPES_JSON = 2,    /* RFC 8259 section 7 */
};

/* {0} is empty. It can be used for one text after another. */
struct unescaped {
    struct buffer bytes;
    struct slice text; /* borrowed */
    unsigned kinds;
    uint32_t *origins; /* null until one is asked for, which takes a hit */
};

/* The set of `enum escapes` that the text may hold. */
unsigned escapes_in(struct slice text);

/* What is not a whole escape of one of those `kinds` stays as it is. */
void unescape(struct unescaped *result, struct slice text, unsigned kinds);
/* The offset in the text of a byte's escape; for the index after the last, the text's length. */
size_t unescaped_origin(struct unescaped *result, size_t index);
void unescaped_free(struct unescaped *result);
