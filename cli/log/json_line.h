/*
 * Reads a JSON object (RFC 8259) on one line, in place: building a tree for each line of a log
 * would take most of the time. Strings are not checked for UTF-8, and may hold any byte.
 */
#pragma once

#include "lib/base/buffer.h"

enum json_value_type {
    JSON_VALUE_NULL,
    JSON_VALUE_BOOLEAN,
    JSON_VALUE_NUMBER,
    JSON_VALUE_STRING,
    JSON_VALUE_ARRAY,
    JSON_VALUE_OBJECT,
};

struct json_value {
    enum json_value_type type;
    struct slice text; /* a string's contents, an array's strings joined by commas, or the source */
};

/* Gets each member of the outermost object. False ends the reading, as a failure. */
typedef bool json_visitor(void *context, struct slice key, struct json_value value);

/* Text points into `line` or `scratch`, to which at most the line's length is added. */
MUST_CHECK bool json_line_read(struct slice line, struct buffer *scratch, json_visitor *visit,
                               void *context);
