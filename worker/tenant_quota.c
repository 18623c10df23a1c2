#include "worker/tenant_quota.h"

#include <stdlib.h>

#include "lib/base/fair.h"
#include "lib/base/memory.h"

struct portion *portion_hold(struct portions *all, struct slice policy, struct slice sandbox)
{
    struct buffer tenant = {0};
    buffer_put_string(&tenant, policy);
    buffer_append(&tenant, sandbox);
    struct portion *portion = table_get(&all->by_tenant, buffer_slice(&tenant));
    if (portion) {
        buffer_free(&tenant);
    } else {
        portion = allocate(sizeof *portion);
        *portion = (struct portion){.all = all, .tenant = tenant};
        if (all->accounts)
            portion->account = accounts_hold(all->accounts, buffer_slice(&tenant));
        table_put(&all->by_tenant, buffer_slice(&portion->tenant), portion);
    }
    portion->holder_count++;
    return portion;
}

void portion_release(struct portion *portion)
{
    if (!portion || --portion->holder_count > 0)
        return;
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        REQUIRE(portion->used[i] == 0);
    if (portion->account)
        accounts_release(portion->all->accounts, portion->account);
    table_remove(&portion->all->by_tenant, buffer_slice(&portion->tenant));
    buffer_free(&portion->tenant);
    free(portion);
}

bool portion_take(struct portion *portion, enum resource resource, size_t amount, size_t capacity)
{
    size_t *used = &portion->all->used[resource];
    if (!fair_share_allows(portion->used[resource], amount, *used, capacity))
        return false;
    portion->used[resource] += amount;
    *used += amount;
    return true;
}

void portion_give_back(struct portion *portion, enum resource resource, size_t amount)
{
    REQUIRE(amount <= portion->used[resource]);
    portion->used[resource] -= amount;
    portion->all->used[resource] -= amount;
}
