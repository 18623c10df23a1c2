/*
 * A hash table from byte strings to pointers, with a random hash key, so that chosen keys cannot
 * make it slow. {0} is an empty table. It owns neither keys nor values: a key's bytes must stay as
 * they are while it is in the table, which is easiest when they live in the value.
 */
#pragma once

#include "lib/base/slice.h"

struct table {
    struct table_slot *slots;
    size_t capacity;
    size_t count;
    unsigned char hash_key[16];
};

/* Null if absent. */
void *table_get(const struct table *table, struct slice key);
/* Adds or replaces. `value` is not null. */
void table_put(struct table *table, struct slice key, void *value);
void table_remove(struct table *table, struct slice key);
void table_free(struct table *table);

/* A number as a key. It points at the number. */
static inline struct slice table_key(const uint32_t *number)
{
    return slice_bytes(number, sizeof *number);
}
