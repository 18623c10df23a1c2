/* A network interface that somebody else has made, and that `serve` is to be the gateway for. */
#pragma once

#include "lib/url/address.h"

/* A name that passes can stand in a ruleset as it is, quoted or as part of a table's name. */
MUST_CHECK bool interface_check_name(const char *name, struct error *error);

/*
 * Gives its first IPv4 address, and its first IPv6 address that is not link-local, or ADDRESS_NONE.
 * Fails for an interface whose traffic the table would not see.
 */
MUST_CHECK bool interface_inspect(const char *name, struct address *ipv4, struct address *ipv6,
                                  struct error *error);

/* A descriptor that keeps other keyholes off the interface until it is closed; or -1. */
MUST_CHECK int interface_lock(const char *name, struct error *error);
