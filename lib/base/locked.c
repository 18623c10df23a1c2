#include "lib/base/locked.h"

#include <sodium.h>
#include <string.h>

enum {
    ALIGNMENT = 64, /* libsodium puts the end of the memory at the end of a page */
};

void *locked_allocate(size_t size, struct error *error)
{
    size = (size / ALIGNMENT + 1) * ALIGNMENT;
    /* sodium_malloc() succeeds even if it cannot lock; sodium_mlock() says so. */
    void *memory = sodium_malloc(size);
    if (memory && sodium_mlock(memory, size) == 0)
        return memset(memory, 0, size);
    error_format_system(error, "cannot lock memory for secrets (see ulimit -l)");
    sodium_free(memory);
    return NULL;
}

void locked_free(void *memory)
{
    sodium_free(memory);
}
