#include "lib/base/locked.h"

#include <pthread.h>
#include <sodium.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/list.h"
#include "lib/base/memory.h"

enum {
    UNIT = 64,         /* libsodium puts the end of the memory at the end of a page */
    SHARED_UNITS = 63, /* with libsodium's canary, these fill 4 KiB */
    MOST_SMALL_UNITS = 32,
};

/* One allocation of libsodium's. It holds one large piece, or several small ones. */
struct block {
    struct link link;
    char *memory;
    size_t size;
    uint64_t taken;                /* a bit for each unit of a shared block; 0 in any other */
    uint8_t lengths[SHARED_UNITS]; /* of the piece that starts at each unit */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list blocks;
static size_t locked_bytes;

static size_t cost_of(const struct block *block)
{
    size_t page = (size_t)getpagesize();
    return (block->size / page + 1) * page;
}

static struct block *add_block(size_t units, struct error *error)
{
    size_t size = units * UNIT;
    /* sodium_malloc() succeeds even if it cannot lock; sodium_mlock() says so. */
    char *memory = sodium_malloc(size);
    if (!memory || sodium_mlock(memory, size) != 0) {
        error_format_system(error, "cannot lock memory for secrets (see ulimit -l)");
        sodium_free(memory);
        return NULL;
    }
    struct block *block = allocate(sizeof *block);
    block->memory = memset(memory, 0, size);
    block->size = size;
    list_append(&blocks, &block->link);
    locked_bytes += cost_of(block);
    return block;
}

static uint64_t bits_of(size_t first, size_t units)
{
    return (((uint64_t)1 << units) - 1) << first;
}

static void *take_units(struct block *block, size_t units)
{
    for (size_t first = 0; first + units <= SHARED_UNITS; first++) {
        if (block->taken & bits_of(first, units))
            continue;
        block->taken |= bits_of(first, units);
        block->lengths[first] = (uint8_t)units;
        return block->memory + first * UNIT;
    }
    return NULL;
}

static void *take_small(size_t units, struct error *error)
{
    LIST_EACH (link, &blocks) {
        struct block *block = CONTAINER_OF(link, struct block, link);
        void *memory = block->taken ? take_units(block, units) : NULL;
        if (memory)
            return memory;
    }
    struct block *block = add_block(SHARED_UNITS, error);
    return block ? take_units(block, units) : NULL;
}

static void *take_large(size_t units, struct error *error)
{
    struct block *block = add_block(units, error);
    return block ? block->memory : NULL;
}

void *locked_allocate(size_t size, struct error *error)
{
    size_t units = size / UNIT + 1;
    pthread_mutex_lock(&lock);
    void *memory = units <= MOST_SMALL_UNITS ? take_small(units, error) : take_large(units, error);
    pthread_mutex_unlock(&lock);
    return memory;
}

void *locked_allocate_optional(size_t size)
{
    struct rlimit limit;
    struct error ignored;
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    pthread_mutex_lock(&lock);
    bool is_plentiful = locked_bytes + size <= limit.rlim_cur / 4;
    pthread_mutex_unlock(&lock);
    return is_plentiful ? locked_allocate(size, &ignored) : NULL;
}

static struct block *find_block(const void *memory)
{
    LIST_EACH (link, &blocks) {
        struct block *block = CONTAINER_OF(link, struct block, link);
        if ((uintptr_t)memory - (uintptr_t)block->memory < block->size)
            return block;
    }
    fatal("memory that was not locked is freed as if it were");
}

void locked_free(void *memory)
{
    if (!memory)
        return;
    pthread_mutex_lock(&lock);
    struct block *block = find_block(memory);
    if (block->taken) {
        size_t first = (size_t)((char *)memory - block->memory) / UNIT;
        sodium_memzero(memory, (size_t)block->lengths[first] * UNIT);
        block->taken &= ~bits_of(first, block->lengths[first]);
    }
    if (!block->taken) {
        list_remove(&block->link);
        locked_bytes -= cost_of(block);
        sodium_free(block->memory);
        free(block);
    }
    pthread_mutex_unlock(&lock);
}
