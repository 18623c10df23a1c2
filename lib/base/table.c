#include "lib/base/table.h"

#include <sodium.h>
#include <stdlib.h>

#include "lib/base/memory.h"

struct table_slot {
    struct slice key;
    void *value; /* null in a free slot */
    uint64_t hash;
};

static uint64_t hash_of(const struct table *table, struct slice key)
{
    uint64_t hash = 0;
    _Static_assert(sizeof hash == crypto_shorthash_BYTES, "SipHash-2-4");
    _Static_assert(sizeof table->hash_key == crypto_shorthash_KEYBYTES, "SipHash-2-4");
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)(key.data ? key.data : ""),
                     key.length, table->hash_key);
    return hash;
}

/* The key's slot, or the free one where it belongs. Linear probing; at most half are in use. */
static struct table_slot *probe(const struct table *table, struct slice key, uint64_t hash)
{
    size_t mask = table->capacity - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct table_slot *slot = &table->slots[at];
        if (!slot->value || (slot->hash == hash && slice_equal(slot->key, key)))
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table_slot *old = table->slots;
    size_t old_capacity = table->capacity;
    if (!old)
        randombytes_buf(table->hash_key, sizeof table->hash_key);
    table->capacity = size_max(8, 2 * old_capacity);
    table->slots = allocate(table->capacity * sizeof *table->slots);
    for (size_t i = 0; old && i < old_capacity; i++) {
        if (old[i].value)
            *probe(table, old[i].key, old[i].hash) = old[i];
    }
    free(old);
}

void *table_get(const struct table *table, struct slice key)
{
    return table->count ? probe(table, key, hash_of(table, key))->value : NULL;
}

void table_put(struct table *table, struct slice key, void *value)
{
    REQUIRE(value);
    if (table->count >= table->capacity / 2)
        grow(table);
    uint64_t hash = hash_of(table, key);
    struct table_slot *slot = probe(table, key, hash);
    table->count += !slot->value;
    *slot = (struct table_slot){key, value, hash};
}

void table_remove(struct table *table, struct slice key)
{
    struct table_slot *slot = table->count ? probe(table, key, hash_of(table, key)) : NULL;
    if (!slot || !slot->value)
        return;

    /* Close the gap, so that no probe stops short of a key that lies behind it. */
    size_t mask = table->capacity - 1;
    size_t gap = (size_t)(slot - table->slots);
    for (size_t at = (gap + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        size_t displacement = (at - table->slots[at].hash) & mask;
        if (displacement >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap] = (struct table_slot){0};
    table->count--;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
