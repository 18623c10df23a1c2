/*
 * Shows the proxy which connections the kernel has refused in a sandbox. It watches the answers and
 * not the attempts, so a connection to one of the command's own servers is never seen.
 */
#pragma once

#include "lib/url/address.h"

/*
 * A non-blocking raw socket in this network namespace; or -1, with errno set. It receives only the
 * resets that refuse a connection to an address other than loopback. Its filter is locked.
 */
MUST_CHECK int resets_open(enum address_family family);
