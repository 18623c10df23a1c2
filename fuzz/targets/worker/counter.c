/*
 * A record that is accepted encodes back to its bytes. Another proxy can give any fields a right
 * checksum, so the arithmetic on them must be safe too, and no wait longer than the period.
 */
#include "worker/counter.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct counter_record record = {0};
    struct counter_record again;
    struct counter counter;
    if (size)
        memcpy(&record, data, size < sizeof record ? size : sizeof record);
    bool is_sound = counter_decode(&record, &counter);
    if (!counter.spent.period)
        return 0;
    counter_encode(&counter, &again);
    PROPERTY(is_sound == (memcmp(&record, &again, sizeof record) == 0));
    PROPERTY(counter_decode(&again, &counter));

    uint64_t now = counter.updated;
    window_turn_back(&counter.spent, now);
    window_add(&counter.spent, now, 1);
    PROPERTY(window_wait(&counter.spent, now, 1) <= counter.spent.period);
    struct holder *holder = counter_holder(&counter, 1);
    PROPERTY(!holder || holder->owner == 1);
    return 0;
}
