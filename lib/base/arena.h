/* Memory for things that end together: allocated piece by piece, wiped and freed in one call. */
#pragma once

#include "lib/base/memory.h"
#include "lib/base/slice.h"

/* {0} is an empty arena. */
struct arena {
    struct arena_block *block;
};

/* Zeroed, and aligned for any type. */
ALLOCATES void *arena_array(struct arena *arena, size_t count, size_t size);
/* A NUL follows the copy, so its data is also a C string. */
struct slice arena_copy(struct arena *arena, struct slice bytes);
ALLOCATES char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(struct arena *arena);
