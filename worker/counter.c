#include "worker/counter.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

/* Where each field starts, in words. */
enum {
    PERIOD = 2,
    UPDATED,
    SLOTS,
    HOLDERS = SLOTS + 2 * WINDOW_SLOT_COUNT,
    UNUSED_WORD = HOLDERS + 2 * COUNTER_HOLDER_LIMIT,
    CHECKSUM,
};
_Static_assert((CHECKSUM + 1) * sizeof(uint64_t) == COUNTER_RECORD_SIZE, "the record is full");

static uint64_t checksum(const struct counter_record *record)
{
    static const uint8_t no_key[crypto_shorthash_KEYBYTES];
    uint64_t sum = 0;
    crypto_shorthash((uint8_t *)&sum, (const uint8_t *)record, CHECKSUM * sizeof sum, no_key);
    return sum;
}

void counter_encode(const struct counter *counter, struct counter_record *record)
{
    uint64_t *words = record->words;
    memcpy(words, counter->key, sizeof counter->key);
    words[PERIOD] = htobe64(counter->spent.period);
    words[UPDATED] = htobe64(counter->updated);
    for (size_t i = 0; i < WINDOW_SLOT_COUNT; i++) {
        words[SLOTS + 2 * i] = htobe64(counter->spent.slots[i].latest);
        words[SLOTS + 2 * i + 1] = htobe64(counter->spent.slots[i].amount);
    }
    for (size_t i = 0; i < COUNTER_HOLDER_LIMIT; i++) {
        words[HOLDERS + 2 * i] = htobe64(counter->holders[i].owner);
        words[HOLDERS + 2 * i + 1] = htobe64(counter->holders[i].amount);
    }
    words[UNUSED_WORD] = 0;
    words[CHECKSUM] = checksum(record);
}

bool counter_decode(const struct counter_record *record, struct counter *counter)
{
    static const struct counter_record never_used;
    const uint64_t *words = record->words;
    uint64_t period = be64toh(words[PERIOD]);
    memcpy(counter->key, words, sizeof counter->key);
    counter->spent.period = (uint32_t)period;
    counter->updated = be64toh(words[UPDATED]);
    for (size_t i = 0; i < WINDOW_SLOT_COUNT; i++)
        counter->spent.slots[i] =
            (struct window_slot){be64toh(words[SLOTS + 2 * i]), be64toh(words[SLOTS + 2 * i + 1])};
    for (size_t i = 0; i < COUNTER_HOLDER_LIMIT; i++)
        counter->holders[i] =
            (struct holder){be64toh(words[HOLDERS + 2 * i]), be64toh(words[HOLDERS + 2 * i + 1])};
    if (period == 0)
        return memcmp(record, &never_used, sizeof *record) == 0;
    return period <= UINT32_MAX && !words[UNUSED_WORD] && words[CHECKSUM] == checksum(record);
}

uint64_t counter_reserved(const struct counter *counter)
{
    uint64_t total = 0;
    for (size_t i = 0; i < COUNTER_HOLDER_LIMIT; i++)
        total += counter->holders[i].amount;
    return total;
}

struct holder *counter_holder(struct counter *counter, uint64_t owner)
{
    struct holder *vacant = NULL;
    for (size_t i = 0; i < COUNTER_HOLDER_LIMIT; i++) {
        struct holder *holder = &counter->holders[i];
        if (holder->amount && holder->owner == owner)
            return holder;
        if (!holder->amount && !vacant)
            vacant = holder;
    }
    if (vacant)
        vacant->owner = owner;
    return vacant;
}
