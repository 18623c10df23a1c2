/* The one rule by which tenants divide anything that is bounded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Whether a tenant that holds `own` of the `used` may take `more`: only if it would then hold no
 * more than is free now. So one greedy tenant gets half, and N that compete settle at 1/(N+1) each,
 * which leaves as much for a newcomer. Nobody needs to know how many tenants there are.
 */
static inline bool fair_share_allows(size_t own, size_t more, size_t used, size_t capacity)
{
    return used < capacity && own + more <= capacity - used;
}
