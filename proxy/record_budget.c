#include "proxy/record_budget.h"

bool record_budget_take(struct record_budget *budget, const struct endpoint *dialled, uint64_t now)
{
    bool is_repeat = dialled->port == budget->last.port &&
                     address_equal(&dialled->address, &budget->last.address);
    uint64_t burst = is_repeat ? RECORD_BURST / 2 : RECORD_BURST;
    uint64_t debt = (budget->full_at > now ? budget->full_at - now : 0) + RECORD_INTERVAL;
    if (debt > burst * RECORD_INTERVAL)
        return false;
    *budget = (struct record_budget){now + debt, *dialled};
    return true;
}
