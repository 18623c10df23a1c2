#include "lib/base/cache.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct entry {
    struct link link;
    void *value;
    uint64_t expiry;
    size_t key_length;
    char key[];
};

static void evict(struct cache *cache, struct entry *entry)
{
    table_remove(&cache->table, slice_bytes(entry->key, entry->key_length));
    list_remove(&entry->link);
    cache->release(entry->value);
    free(entry);
}

static void evict_oldest(struct cache *cache)
{
    evict(cache, CONTAINER_OF(list_shift(&cache->by_use), struct entry, link));
}

void *cache_get(struct cache *cache, struct slice key, uint64_t now)
{
    struct entry *entry = table_get(&cache->table, key);
    if (!entry)
        return NULL;
    if (now >= entry->expiry) {
        evict(cache, entry);
        return NULL;
    }
    list_remove(&entry->link);
    list_append(&cache->by_use, &entry->link);
    return entry->value;
}

void cache_put(struct cache *cache, struct slice key, void *value, uint64_t expiry)
{
    REQUIRE(cache->limit > 0);
    struct entry *entry = allocate(sizeof *entry + key.length + 1);
    entry->value = value;
    entry->expiry = expiry;
    entry->key_length = key.length;
    slice_to_string(key, entry->key, key.length + 1);

    struct entry *old = table_get(&cache->table, key);
    if (old)
        evict(cache, old);
    else if (cache->by_use.count == cache->limit)
        evict_oldest(cache);
    table_put(&cache->table, slice_bytes(entry->key, entry->key_length), entry);
    list_append(&cache->by_use, &entry->link);
}

void cache_remove(struct cache *cache, struct slice key)
{
    struct entry *entry = table_get(&cache->table, key);
    if (entry)
        evict(cache, entry);
}

void cache_clear(struct cache *cache)
{
    while (cache->by_use.first)
        evict_oldest(cache);
    table_free(&cache->table);
}
