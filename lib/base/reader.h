/*
 * A cursor over binary input. Reading past the end gives zeros and marks the reader as failed, so
 * a decoder reads all of its fields and then asks reader_done() once.
 */
#pragma once

#include "lib/base/slice.h"

struct reader {
    struct slice rest;
    bool failed;
};

static inline struct reader reader_of(struct slice input)
{
    return (struct reader){input, false};
}

static inline struct slice reader_bytes(struct reader *reader, size_t count)
{
    if (count > reader->rest.length) {
        *reader = (struct reader){.failed = true};
        return (struct slice){0};
    }
    struct slice bytes = slice_take(reader->rest, count);
    reader->rest = slice_drop(reader->rest, count);
    return bytes;
}

/* A big-endian number of `width` bytes. */
static inline uint64_t reader_number(struct reader *reader, size_t width)
{
    struct slice bytes = reader_bytes(reader, width);
    if (bytes.length != width)
        return 0;
    uint64_t number = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static inline uint8_t reader_u8(struct reader *reader)
{
    return (uint8_t)reader_number(reader, 1);
}

static inline uint16_t reader_u16(struct reader *reader)
{
    return (uint16_t)reader_number(reader, 2);
}

static inline uint32_t reader_u32(struct reader *reader)
{
    return (uint32_t)reader_number(reader, 4);
}

static inline uint64_t reader_u64(struct reader *reader)
{
    return reader_number(reader, 8);
}

/* Bytes behind a 32-bit length. */
static inline struct slice reader_string(struct reader *reader)
{
    return reader_bytes(reader, reader_u32(reader));
}

/* One byte that must be less than `count`: an enum, or with 2 a bool. */
uint8_t reader_choice(struct reader *reader, unsigned count);

/* Whether every read succeeded and nothing is left. */
MUST_CHECK bool reader_done(const struct reader *reader);
