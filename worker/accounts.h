/* The proxy's or the broker's memory budget, and one account for each tenant, which all workers
 * share. */
#pragma once

#include <pthread.h>

#include "lib/base/budget.h"
#include "lib/base/table.h"

struct accounts {
    struct budget budget;
    struct budget_account common; /* of all that is no tenant's */
    pthread_mutex_t lock;
    struct table by_tenant;
};

/* `accounts` is zeroed. `service_memory` is that of --memory, which the two processes share. */
void accounts_open(struct accounts *accounts, size_t service_memory, bool has_tenants);

/* Finds or makes it. Give back what was charged to it before releasing it. */
struct budget_account *accounts_hold(struct accounts *accounts, struct slice tenant);
void accounts_release(struct accounts *accounts, struct budget_account *account);
