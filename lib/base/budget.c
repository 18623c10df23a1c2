#include "lib/base/budget.h"

#include "lib/base/fair.h"

bool charge_has_room(const struct charge *charge, size_t more, enum budget_level level)
{
    struct budget_account *account = charge->account;
    if (!account)
        return true;
    struct budget *budget = account->budget;
    size_t own = budget->is_shared ? atomic_load_explicit(&account->used, memory_order_relaxed) : 0;
    return fair_share_allows(own, more, atomic_load_explicit(&budget->used, memory_order_relaxed),
                             budget->capacity / BUDGET_KEEP * level);
}

void charge_set(struct charge *charge, size_t bytes)
{
    struct budget_account *account = charge->account;
    size_t change = bytes - charge->bytes; /* a decrease wraps around, and so does the sum */
    charge->bytes = bytes;
    if (!account || change == 0)
        return;
    atomic_fetch_add_explicit(&account->used, change, memory_order_relaxed);
    atomic_fetch_add_explicit(&account->budget->used, change, memory_order_relaxed);
}

bool charge_try(struct charge *charge, size_t bytes, enum budget_level level)
{
    if (bytes > charge->bytes && !charge_has_room(charge, bytes - charge->bytes, level))
        return false;
    charge_set(charge, bytes);
    return true;
}

void charge_move(struct charge *charge, struct budget_account *account)
{
    size_t bytes = charge->bytes;
    charge_set(charge, 0);
    charge->account = account;
    charge_set(charge, bytes);
}
