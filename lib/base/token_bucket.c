#include "lib/base/token_bucket.h"

bool token_bucket_take(struct token_bucket *bucket, uint64_t count, uint64_t capacity,
                       uint64_t interval, uint64_t now)
{
    uint64_t refill_time = (bucket->full_at > now ? bucket->full_at - now : 0) + count * interval;
    if (refill_time > capacity * interval)
        return false;
    bucket->full_at = now + refill_time;
    return true;
}
