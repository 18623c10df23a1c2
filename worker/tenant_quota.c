#include "worker/tenant_quota.h"

#include <stdlib.h>

#include "lib/base/fair.h"
#include "lib/base/memory.h"

struct tenant_quota *tenant_quota_hold(struct tenant_quotas *all, struct slice policy,
                                       struct slice sandbox)
{
    struct buffer tenant = {0};
    buffer_put_string(&tenant, policy);
    buffer_append(&tenant, sandbox);
    struct tenant_quota *quota = table_get(&all->by_tenant, buffer_slice(&tenant));
    if (quota) {
        buffer_free(&tenant);
    } else {
        quota = allocate(sizeof *quota);
        *quota = (struct tenant_quota){.all = all, .tenant = tenant};
        if (all->accounts)
            quota->account = accounts_hold(all->accounts, buffer_slice(&tenant));
        table_put(&all->by_tenant, buffer_slice(&quota->tenant), quota);
    }
    quota->holder_count++;
    return quota;
}

void tenant_quota_release(struct tenant_quota *quota)
{
    if (!quota || --quota->holder_count > 0)
        return;
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        REQUIRE(quota->used[i] == 0);
    if (quota->account)
        accounts_release(quota->all->accounts, quota->account);
    table_remove(&quota->all->by_tenant, buffer_slice(&quota->tenant));
    buffer_free(&quota->tenant);
    free(quota);
}

bool tenant_quota_take(struct tenant_quota *quota, enum resource resource, size_t amount,
                       size_t capacity)
{
    size_t *used = &quota->all->used[resource];
    if (!fair_share_allows(quota->used[resource], amount, *used, capacity))
        return false;
    quota->used[resource] += amount;
    *used += amount;
    return true;
}

void tenant_quota_give_back(struct tenant_quota *quota, enum resource resource, size_t amount)
{
    REQUIRE(amount <= quota->used[resource]);
    quota->used[resource] -= amount;
    quota->all->used[resource] -= amount;
}
