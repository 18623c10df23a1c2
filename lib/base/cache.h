/*
 * A table with a size limit, for anything that an agent can grow: when it is full, the entry used
 * longest ago goes. It copies keys and owns values, which it ends with `release`.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"

/* Set `limit` and `release`; the rest starts as zero. */
struct cache {
    size_t limit;
    void (*release)(void *value);
    struct table table;
    struct list by_use;
};

/* Null if absent or expired. The value is valid until the next call on this cache. */
void *cache_get(struct cache *cache, struct slice key, uint64_t now);
/* Adds or replaces. `expiry` is on the same clock as `now`. */
void cache_put(struct cache *cache, struct slice key, void *value, uint64_t expiry);
/* Does nothing if it is absent. */
void cache_remove(struct cache *cache, struct slice key);
/* Leaves an empty cache that can be used again. */
void cache_clear(struct cache *cache);
