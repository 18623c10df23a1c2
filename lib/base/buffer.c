#include "lib/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/base/memory.h"

enum {
    SMALLEST = 1000, /* within the C library's per-thread cache of small blocks */
    BULK = 1024 * 1024,
};

/* Not realloc, which would leave the old copy unwiped. */
static void move_to(struct buffer *buffer, size_t capacity)
{
    struct slice contents = buffer_slice(buffer);
    struct buffer moved = {allocate_raw(capacity), 0, contents.length, capacity};
    if (contents.data)
        memcpy(moved.data, contents.data, contents.length);
    buffer_free(buffer);
    *buffer = moved;
}

void buffer_grow(struct buffer *buffer, size_t count)
{
    size_t length = buffer_length(buffer);
    REQUIRE(count <= BUFFER_LIMIT && length <= BUFFER_LIMIT - count);
    move_to(buffer, size_max(SMALLEST, length + size_max(length, count)));
}

/* The C library moves the pages of a large block, and not its bytes. */
void buffer_append_bulk(struct buffer *buffer, struct slice bytes)
{
    if (buffer->start == 0 && buffer->end >= BULK &&
        buffer->capacity - buffer->end < bytes.length) {
        REQUIRE(bytes.length <= BUFFER_LIMIT && buffer->end <= BUFFER_LIMIT - bytes.length);
        buffer->capacity = buffer->end + size_max(buffer->end, bytes.length);
        buffer->data = resize_array(buffer->data, buffer->capacity, 1);
    }
    buffer_append(buffer, bytes);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    REQUIRE(length >= 0);
    size_t size = (size_t)length + 1;
    (void)vsnprintf(buffer_reserve(buffer, size), size, format, arguments);
    buffer_commit(buffer, (size_t)length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_put_decimal(struct buffer *buffer, uint64_t number)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    char *digits = buffer_reserve(buffer, length);
    for (size_t i = length; i > 0; i--, number /= 10)
        digits[i - 1] = (char)('0' + number % 10);
    buffer_commit(buffer, length);
}

size_t buffer_begin_string(struct buffer *buffer)
{
    size_t begun = buffer_length(buffer);
    buffer_put_u32(buffer, 0);
    return begun;
}

void buffer_end_string(struct buffer *buffer, size_t begun)
{
    REQUIRE(begun + 4 <= buffer_length(buffer));
    size_t length = buffer_length(buffer) - begun - 4;
    uint32_t bytes = htobe32((uint32_t)length);
    memcpy(buffer->data + buffer->start + begun, &bytes, sizeof bytes);
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data + buffer->start;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    REQUIRE(length <= buffer_length(buffer));
    size_t end = buffer->start + length;
    if (buffer->data && end < buffer->end)
        explicit_bzero(buffer->data + end, buffer->end - end);
    buffer->end = end;
}

void buffer_clear(struct buffer *buffer)
{
    buffer->start = 0;
    buffer_truncate(buffer, 0);
}

void buffer_shrink(struct buffer *buffer)
{
    size_t length = buffer_length(buffer);
    if (length == 0)
        buffer_free(buffer);
    else if (buffer->capacity / 4 > length + SMALLEST)
        move_to(buffer, length + SMALLEST);
}

void buffer_free(struct buffer *buffer)
{
    if (!buffer->data)
        return;
    buffer_clear(buffer);
    free(buffer->data);
    *buffer = (struct buffer){0};
}
