/* Reads the TCP reset with which a kernel refuses a connection. No I/O. */
#pragma once

#include "lib/url/address.h"

/*
 * Gives the port that was dialled, or false for any other packet. `packet` is as a raw socket has
 * it: from the IP header for IPv4, and from the TCP header for IPv6.
 */
MUST_CHECK bool reset_parse(enum address_family family, struct slice packet, uint16_t *port);
