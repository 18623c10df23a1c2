#include "worker/tenant_quota.h"

#include <stdlib.h>

#include "lib/base/fair.h"
#include "lib/base/memory.h"

struct tenant_account {
    struct budget_account account;
    struct buffer tenant;
    size_t holder_count;
};

void accounts_open(struct accounts *accounts, size_t service_memory, bool has_tenants)
{
    /* Proxy and broker leave a quarter for what is not counted: code, policies, idle sockets. */
    accounts->budget.capacity = service_memory / 8 * 3;
    accounts->budget.is_shared = has_tenants;
    accounts->common.budget = &accounts->budget;
}

/* Finds or makes it. Give back what was charged to it before releasing it. */
static struct budget_account *accounts_hold(struct accounts *accounts, struct slice tenant)
{
    pthread_mutex_lock(&accounts->lock);
    struct tenant_account *own = table_get(&accounts->by_tenant, tenant);
    if (!own) {
        own = allocate(sizeof *own);
        own->account.budget = &accounts->budget;
        buffer_append(&own->tenant, tenant);
        table_put(&accounts->by_tenant, buffer_slice(&own->tenant), own);
    }
    own->holder_count++;
    pthread_mutex_unlock(&accounts->lock);
    return &own->account;
}

static void accounts_release(struct accounts *accounts, struct budget_account *account)
{
    struct tenant_account *own = CONTAINER_OF(account, struct tenant_account, account);
    pthread_mutex_lock(&accounts->lock);
    if (--own->holder_count == 0) {
        REQUIRE(atomic_load(&account->used) == 0);
        table_remove(&accounts->by_tenant, buffer_slice(&own->tenant));
        buffer_free(&own->tenant);
        free(own);
    }
    pthread_mutex_unlock(&accounts->lock);
}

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
