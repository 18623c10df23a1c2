/*
 * Reads one JSON object (RFC 8259) piece by piece, in one pass and in constant memory. It takes the
 * same objects as json_text_check(), but for the limits below. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

#define JSON_STREAM_TEXT_LIMIT 4096 /* kept of a string; a longer number is an error */
#define JSON_STREAM_DEPTH_LIMIT 512
#define JSON_STREAM_BLOCK 64 /* bytes of a string that are read at once */

enum json_token {
    JSON_TOKEN_MORE, /* the input is used up */
    JSON_TOKEN_OBJECT,
    JSON_TOKEN_OBJECT_END,
    JSON_TOKEN_ARRAY,
    JSON_TOKEN_ARRAY_END,
    JSON_TOKEN_NAME,
    JSON_TOKEN_STRING,
    JSON_TOKEN_LITERAL, /* a number, true, false or null */
    JSON_TOKEN_ERROR,   /* so is every later token */
};

/* {0} awaits the object. It owns no memory. */
struct json_stream {
    int state;
    bool is_name;
    unsigned pending;   /* bytes of the current character or escape */
    unsigned code_unit; /* of a \u escape, so far */
    uint8_t least;      /* these two bound the next byte of a character */
    uint8_t most;
    size_t depth;
    size_t length; /* of the whole text, of which only the start is kept */
    /* These two need not start as zeros. */
    bool is_object[JSON_STREAM_DEPTH_LIMIT];
    char text[JSON_STREAM_TEXT_LIMIT + JSON_STREAM_BLOCK]; /* a block may run past the limit */
};

/* Moves the next token's bytes out of `input`. */
enum json_token json_stream_next(struct json_stream *stream, struct slice *input);

/* The start of the latest name, string or literal. An escape beyond ASCII becomes the byte 0xff. */
static inline struct slice json_stream_text(const struct json_stream *stream)
{
    return slice_take(slice_bytes(stream->text, JSON_STREAM_TEXT_LIMIT), stream->length);
}

static inline bool json_stream_text_is_cut(const struct json_stream *stream)
{
    return stream->length > JSON_STREAM_TEXT_LIMIT;
}

/* Whether the object has ended, and only space has followed. */
bool json_stream_is_complete(const struct json_stream *stream);
