#include "proxy/record_budget.h"

bool record_budget_take(struct record_budget *budget, const struct endpoint *dialled, uint64_t now)
{
    uint64_t burst = endpoint_equal(dialled, &budget->last) ? RECORD_BURST / 2 : RECORD_BURST;
    if (!token_bucket_take(&budget->bucket, 1, burst, RECORD_INTERVAL, now))
        return false;
    budget->last = *dialled;
    return true;
}
