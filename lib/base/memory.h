/* Allocation that cannot fail: every size that input controls is capped before it gets here. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/*
 * For a local variable: `release` is called with its address when its block is left, after a
 * returned value has been worked out. Give it a value where it is declared, and never return it
 * or store it anywhere that outlives the block.
 */
#define SCOPED(release) __attribute__((cleanup(release), unused))
#define SCOPED_STRING SCOPED(string_free) char *

/* Zeroed. Release with free(). */
ALLOCATES void *allocate(size_t size);
/* Not zeroed, for memory whose owner tracks how much of it has been written. */
ALLOCATES void *allocate_raw(size_t size);
/* Like realloc, so not for secrets. New elements are not zeroed. */
ALLOCATES void *resize_array(void *array, size_t count, size_t size);
/* Makes room for one more element, in an array of `count` that nothing else has resized. */
ALLOCATES void *grow_array(void *array, size_t count, size_t size);
ALLOCATES char *copy_string(const char *text);
ALLOCATES char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));
void string_free(char **text);

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}
