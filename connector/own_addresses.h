/* This machine's own addresses. Even a public one reaches services that a firewall hides. */
#pragma once

#include "lib/url/address.h"

/* Those of the interfaces at start, unwrapped. */
struct own_addresses {
    struct address *members;
    size_t count;
};

/* Needs netlink, so it comes before confinement. */
MUST_CHECK bool own_addresses_read(struct own_addresses *own, struct error *error);
void own_addresses_free(struct own_addresses *own);

/*
 * Whether the address, or the IPv4 address inside it, is this machine's, even if it was gained
 * after the start. Sends nothing. False, with errno, if there is no telling.
 */
MUST_CHECK bool own_addresses_judge(const struct own_addresses *own, const struct address *address,
                                    bool *is_own);
