/*
 * What one tenant has of one worker's bounded resources, to be judged by lib/base/fair.h. A tenant
 * is a policy's name and a sandbox's, so a reload changes nothing. Quotas are kept only when there
 * are tenants.
 */
#pragma once

#include <pthread.h>

#include "lib/base/budget.h"
#include "lib/base/buffer.h"
#include "lib/base/table.h"

/* A process's memory budget, and one account for each tenant, which all workers share. */
struct accounts {
    struct budget budget;
    struct budget_account common; /* of all that is no tenant's */
    pthread_mutex_t lock;
    struct table by_tenant;
};

/* `accounts` is zeroed. `service_memory` is that of --memory, which the two processes share. */
void accounts_open(struct accounts *accounts, size_t service_memory, bool has_tenants);

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_EXCHANGES,
    RESOURCE_COUNT,
};

/* {0} is empty. */
struct tenant_quotas {
    struct accounts *accounts; /* or null, and then no quota has an account */
    struct table by_tenant;
    size_t used[RESOURCE_COUNT];
};

struct tenant_quota {
    struct tenant_quotas *all;
    struct buffer tenant;
    struct budget_account *account;
    size_t holder_count;
    size_t used[RESOURCE_COUNT];
};

/* Finds or makes it. It lasts until each holder has given back what it took, and released it. */
struct tenant_quota *tenant_quota_hold(struct tenant_quotas *all, struct slice policy,
                                       struct slice sandbox);
/* Takes null. */
void tenant_quota_release(struct tenant_quota *quota);

/* False, with nothing taken, if that would be more than the tenant's share of `capacity`. */
MUST_CHECK bool tenant_quota_take(struct tenant_quota *quota, enum resource resource, size_t amount,
                                  size_t capacity);
void tenant_quota_give_back(struct tenant_quota *quota, enum resource resource, size_t amount);
