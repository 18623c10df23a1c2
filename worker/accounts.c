#include "worker/accounts.h"

#include <stdlib.h>

#include "lib/base/buffer.h"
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

struct budget_account *accounts_hold(struct accounts *accounts, struct slice tenant)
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

void accounts_release(struct accounts *accounts, struct budget_account *account)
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
