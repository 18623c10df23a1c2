/*
 * The one growable buffer: bytes are added at the back and consumed from the front. {0} is an empty
 * buffer. It wipes all that it gives up, so any buffer may carry a secret.
 *
 * Adding cannot fail. Whoever fills a buffer from input enforces a limit of their own first;
 * BUFFER_LIMIT is the backstop, and passing it ends the process. Adding may move the contents, so
 * never add a slice of a buffer to that same buffer.
 */
#pragma once

#include <endian.h>
#include <stdarg.h>

#include "lib/base/slice.h"

#define BUFFER_LIMIT ((size_t)1 << 30)

struct buffer {
    char *data;
    size_t start; /* of the contents; the bytes before it are consumed but not yet wiped */
    size_t end;
    size_t capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return slice_drop((struct slice){buffer->data, buffer->end}, buffer->start);
}

void buffer_grow(struct buffer *buffer, size_t count);

/* Room for `count` more bytes. Commit all that is written there, or it will not be wiped. */
static inline char *buffer_reserve(struct buffer *buffer, size_t count)
{
    if (!buffer->data || buffer->capacity - buffer->end < count)
        buffer_grow(buffer, count);
    return buffer->data + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, size_t count)
{
    REQUIRE(count <= buffer->capacity - buffer->end);
    buffer->end += count;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (bytes.length) {
        memcpy(buffer_reserve(buffer, bytes.length), bytes.data, bytes.length);
        buffer->end += bytes.length;
    }
}

/*
 * For long input that holds no secret. It grows without a second copy of the contents, so it may
 * leave their old place unwiped.
 */
void buffer_append_bulk(struct buffer *buffer, struct slice bytes);

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void buffer_put_decimal(struct buffer *buffer, uint64_t number);

/* Big-endian numbers and length-prefixed strings, as reader.h reads them. Widths go up to 8. */
static inline void buffer_put_number(struct buffer *buffer, uint64_t number, size_t width)
{
    uint64_t bytes = htobe64(number);
    buffer_append(buffer, slice_drop(slice_bytes(&bytes, sizeof bytes), sizeof bytes - width));
}

static inline void buffer_put_u8(struct buffer *buffer, uint8_t number)
{
    buffer_put_number(buffer, number, 1);
}

static inline void buffer_put_u16(struct buffer *buffer, uint16_t number)
{
    buffer_put_number(buffer, number, 2);
}

static inline void buffer_put_u32(struct buffer *buffer, uint32_t number)
{
    buffer_put_number(buffer, number, 4);
}

static inline void buffer_put_u64(struct buffer *buffer, uint64_t number)
{
    buffer_put_number(buffer, number, 8);
}

static inline void buffer_put_string(struct buffer *buffer, struct slice string)
{
    buffer_put_number(buffer, string.length, 4);
    buffer_append(buffer, string);
}

/* A string that is written piece by piece between these two calls, with nothing consumed. */
size_t buffer_begin_string(struct buffer *buffer);
void buffer_end_string(struct buffer *buffer, size_t begun);

/* The contents as a C string, valid until the buffer next changes. */
const char *buffer_string(struct buffer *buffer);

/* Drops bytes from the front. They stay readable until the buffer is next added to or cleared. */
static inline void buffer_consume(struct buffer *buffer, size_t count)
{
    REQUIRE(count <= buffer_length(buffer));
    buffer->start += count;
}

/* Wipes all but the first `length` bytes. */
void buffer_truncate(struct buffer *buffer, size_t length);
/* Wipes the contents and keeps the memory. */
void buffer_clear(struct buffer *buffer);
/* Gives back memory that the contents do not need: all of it if there are none. */
void buffer_shrink(struct buffer *buffer);
/* Wipes the contents and leaves an empty buffer. */
void buffer_free(struct buffer *buffer);
