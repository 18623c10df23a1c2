/*
 * Gives names addresses of their own, and remembers them, so that the log can name the host of a
 * connection that was refused before it said anything. No decision depends on what is remembered.
 * Call these on the first worker's thread.
 */
#pragma once

#include "lib/base/cache.h"
#include "lib/url/destination.h"
#include "policy/dns_answer.h"

/* {0} remembers nothing yet. */
struct dns_names {
    struct cache by_address;
};

/*
 * An address in the /16 after the gateway's, which depends on the name alone unless another name
 * has it already. Only the gateway's own address has the ports that rules name, so a host that
 * `policy` allows on one of them gets that. `policy` is null if every address has every port.
 */
struct address dns_names_assign(struct dns_names *names, const struct address *gateway,
                                const struct policy *policy, struct slice name);

/* False, with `destination` untouched, unless exactly one name is known to have the address. */
bool dns_names_find(struct dns_names *names, const struct endpoint *dialled,
                    struct destination *destination);

void dns_names_free(struct dns_names *names);
