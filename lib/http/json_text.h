/*
 * Reads JSON (RFC 8259) where it lies. A value is the slice of the text that spells it, so nothing
 * is allocated for a document's structure, however many values it has. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"

enum json_strings {
    JSON_STRINGS_WELL_FORMED, /* an escape may stand for NUL or half a surrogate pair */
    JSON_STRINGS_VALID,       /* json_text_decode() has to take each */
};

/* The one value in `text`, without the space around it. Empty if the text is not JSON. */
struct slice json_text_check(struct slice text, enum json_strings strings);

struct json_item {
    struct slice name; /* with its quotes; empty in an array */
    struct slice value;
};

/*
 * Moves the next member or element out of `rest`, which starts as a whole object or array from
 * checked text. False after the last.
 */
bool json_text_next(struct slice *rest, struct json_item *item);

/*
 * Checks that `text` is one object, with well-formed strings, and gives `visit` each member in the
 * same pass. False if it is not, or once `visit` is false; some members may have been given by
 * then.
 */
MUST_CHECK bool json_text_check_members(
    struct slice text, bool (*visit)(void *context, const struct json_item *member), void *context);

/*
 * Replaces the buffer's contents with the text of a string from checked text. False for any other
 * value, and for a string that has a NUL or half a surrogate pair.
 */
MUST_CHECK bool json_text_decode(struct slice value, struct buffer *text);

/*
 * Finds the members with these names in a value from checked text. One that is absent is empty.
 * False if that is no object, or if some server might find other values there: a name is repeated
 * (RFC 8259 section 4), differs from one of `names` only in case, _ or -, or is not ASCII.
 */
MUST_CHECK bool json_text_pick(struct slice object, const char *const *names, size_t count,
                               struct slice *values);

struct json_escape {
    size_t length; /* in the text; 0 if there is no escape */
    size_t count;  /* of the bytes that it stands for */
    char bytes[4];
    bool is_valid; /* it is not NUL or half a surrogate pair */
};

/* What each byte stands for after a backslash, or NUL. */
extern const char json_short_escapes[256];

/* Of any text that begins with a backslash. A surrogate pair is one escape. */
struct json_escape json_text_read_escape(struct slice text);
