/* Sets up a new network namespace, by rtnetlink(7), so that every address is its own. */
#pragma once

#include "lib/url/address.h"

/* Brings up `lo`, gives it the IPv4 `address`, and says whether the kernel has IPv6 there. */
MUST_CHECK bool routes_make_all_local(const struct address *address, bool *has_ipv6,
                                      struct error *error);
