/* Reads a line of JSON into a structure, by a table of its fields and in one pass. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

enum field_type {
    FIELD_TEXT,   /* a slice */
    FIELD_LIST,   /* a slice: an array's strings, with the separator between them */
    FIELD_NUMBER, /* a uint64_t, without the fraction */
    FIELD_FLAG,   /* a bool */
    FIELD_OBJECT, /* a bool that says it is there, and its members */
    FIELD_GROUP,  /* only its members; a value that is no object is passed over */
};

struct fields {
    const struct field *items;
    size_t count; /* at most 32 */
};

#define FIELDS(array)                                                                              \
    {                                                                                              \
        array, COUNT_OF(array)                                                                     \
    }

struct field {
    struct slice key;
    enum field_type type;
    size_t offset;
    char separator;
    struct fields members;
};

/*
 * False if the line is no JSON object, or a field has the wrong type. A field that is absent or
 * null is left as it is, and of two with one name the last counts. Text points into `line` and
 * `scratch`, and may hold any byte.
 */
MUST_CHECK bool fields_read(struct slice line, struct fields fields, struct buffer *scratch,
                            void *structure);
