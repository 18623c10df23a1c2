/* The addresses of one name, in the order that they were given. {0} is an empty set. */
#pragma once

#include "lib/url/address.h"

/* Per family, so that many addresses of one cannot crowd out the other. */
#define FAMILY_ADDRESS_LIMIT 8
#define ADDRESS_SET_LIMIT (2 * FAMILY_ADDRESS_LIMIT)

struct address_set {
    struct address members[ADDRESS_SET_LIMIT];
    size_t count;
};

/* Ignores an address that is already there, or whose family is full. */
static inline void address_set_add(struct address_set *set, const struct address *address)
{
    REQUIRE(address->family == ADDRESS_IPV4 || address->family == ADDRESS_IPV6);
    size_t of_family = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (address_equal(&set->members[i], address))
            return;
        of_family += set->members[i].family == address->family;
    }
    if (of_family < FAMILY_ADDRESS_LIMIT)
        set->members[set->count++] = *address;
}
