#include "lib/base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "lib/base/buffer.h"

struct arena_block {
    struct arena_block *previous;
    size_t used;
    size_t capacity;
    alignas(max_align_t) char bytes[];
};

enum {
    FIRST_BLOCK = 352, /* small, since each open exchange has several arenas that hold little */
    LARGEST_STEP = 64 * 1024,
};

static inline char *take(struct arena *arena, size_t size, size_t alignment)
{
    REQUIRE(size <= BUFFER_LIMIT);
    struct arena_block *block = arena->block;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || start + size > block->capacity) {
        size_t step = block ? size_min(2 * block->capacity, LARGEST_STEP) : FIRST_BLOCK;
        size_t capacity = size_max(size, step);
        block = allocate_raw(sizeof *block + capacity);
        block->previous = arena->block;
        block->capacity = capacity;
        arena->block = block;
        start = 0;
    }
    block->used = start + size;
    return block->bytes + start;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    REQUIRE(!__builtin_mul_overflow(count, size, &total));
    return memset(take(arena, total, alignof(max_align_t)), 0, total);
}

struct slice arena_copy(struct arena *arena, struct slice bytes)
{
    char *copy = take(arena, bytes.length + 1, 1);
    if (bytes.length)
        memcpy(copy, bytes.data, bytes.length);
    copy[bytes.length] = '\0';
    return (struct slice){copy, bytes.length};
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = arena_array(arena, buffer_length(&text) + 1, 1);
    memcpy(copy, buffer_string(&text), buffer_length(&text));
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->block) {
        struct arena_block *block = arena->block;
        arena->block = block->previous;
        explicit_bzero(block->bytes, block->used);
        free(block);
    }
}
