/*
 * What one tenant has of one worker's bounded resources, to be judged by lib/base/fair.h. A tenant
 * is a policy's name and a sandbox's, so a reload changes nothing. Only a role that has tenants
 * keeps portions.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/table.h"
#include "worker/accounts.h"

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_EXCHANGES,
    RESOURCE_COUNT,
};

/* {0} is empty. */
struct portions {
    struct accounts *accounts; /* or null, and then no portion has an account */
    struct table by_tenant;
    size_t used[RESOURCE_COUNT];
};

struct portion {
    struct portions *all;
    struct buffer tenant;
    struct budget_account *account;
    size_t holder_count;
    size_t used[RESOURCE_COUNT];
};

/* Finds or makes it. It lasts until each holder has given back what it took, and released it. */
struct portion *portion_hold(struct portions *all, struct slice policy, struct slice sandbox);
/* Takes null. */
void portion_release(struct portion *portion);

/* False, with nothing taken, if that would be more than the tenant's share of `capacity`. */
MUST_CHECK bool portion_take(struct portion *portion, enum resource resource, size_t amount,
                             size_t capacity);
void portion_give_back(struct portion *portion, enum resource resource, size_t amount);
