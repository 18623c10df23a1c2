/* A view of bytes that somebody else owns. Passed by value; not NUL-terminated; {0} is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/error.h"

struct slice {
    const char *data;
    size_t length;
};

/* From a string literal: SLICE in expressions, SLICE_INIT in static tables. */
#define SLICE_INIT(literal)                                                                        \
    {                                                                                              \
        "" literal, sizeof(literal) - 1                                                            \
    }
#define SLICE(literal) ((struct slice)SLICE_INIT(literal))
/* The two arguments of "%.*s". */
#define SLICE_PRINT(slice) (int)(slice).length, ((slice).data ? (slice).data : "")

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(char c)
{
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static inline bool ascii_is_alphanumeric(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c);
}

/* A null string gives the empty slice. */
static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

static inline struct slice slice_bytes(const void *data, size_t length)
{
    return (struct slice){data, length};
}

/* The first `count` bytes, or all if there are fewer. */
static inline struct slice slice_take(struct slice slice, size_t count)
{
    return (struct slice){slice.data, count < slice.length ? count : slice.length};
}

/* All but the first `count` bytes, or none if there are fewer. */
static inline struct slice slice_drop(struct slice slice, size_t count)
{
    count = count < slice.length ? count : slice.length;
    return count ? (struct slice){slice.data + count, slice.length - count} : slice;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice_equal(slice_take(slice, prefix.length), prefix);
}

static inline bool slice_ends_with(struct slice slice, struct slice suffix)
{
    return slice.length >= suffix.length &&
           slice_equal(slice_drop(slice, slice.length - suffix.length), suffix);
}

/* The whole slice if it does not end with `suffix`. */
static inline struct slice slice_without_suffix(struct slice slice, struct slice suffix)
{
    return slice_ends_with(slice, suffix) ? slice_take(slice, slice.length - suffix.length) : slice;
}

/* Whether it is one of these strings, which a null ends. */
static inline bool slice_is_among(struct slice slice, const char *const *list)
{
    while (*list && !slice_is(slice, *list))
        list++;
    return *list != NULL;
}

/* The index of the first `byte`, or the slice's length. */
static inline size_t slice_find(struct slice slice, char byte)
{
    const char *found = slice.length ? memchr(slice.data, byte, slice.length) : NULL;
    return found ? (size_t)(found - slice.data) : slice.length;
}

static inline bool slice_has(struct slice slice, char byte)
{
    return slice_find(slice, byte) < slice.length;
}

/* All before the first `byte`, or the whole slice if it has none. */
static inline struct slice slice_before(struct slice slice, char byte)
{
    return slice_take(slice, slice_find(slice, byte));
}

/* The index of the first `needle`, or the slice's length. */
size_t slice_search(struct slice slice, struct slice needle);

static inline bool slice_contains(struct slice slice, const char *part)
{
    return slice_search(slice, slice_of(part)) < slice.length;
}

/* Ignores ASCII case. */
static inline bool slice_equal_fold(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        if (a.data[i] != b.data[i] && ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}

static inline bool slice_ends_with_fold(struct slice slice, struct slice suffix)
{
    return slice.length >= suffix.length &&
           slice_equal_fold(slice_drop(slice, slice.length - suffix.length), suffix);
}

/* Splits at the first `separator`. With none: false, `before` is the whole and `after` is empty. */
bool slice_cut(struct slice slice, char separator, struct slice *before, struct slice *after);

/* Moves the next piece out of `rest`. False once `rest` is empty, so "a," is one piece. */
bool slice_next(struct slice *rest, char separator, struct slice *piece);

/* Without leading and trailing spaces and tabs. */
struct slice slice_trim(struct slice slice);

/* Decimal digits and nothing else, with a value of at most `maximum`. */
MUST_CHECK bool slice_to_number(struct slice slice, uint64_t maximum, uint64_t *number);

/* Copies into a fixed array as a C string, cutting what does not fit. False if it cut. */
bool slice_to_string(struct slice slice, char *string, size_t size);

/* Whether each byte is an ASCII letter or digit, or one of `also`. True for the empty slice. */
bool slice_is_alphanumeric(struct slice text, const char *also);

/* RFC 9110 section 5.6.2: the form of a method and of a field name. */
bool slice_is_http_token(struct slice text);
