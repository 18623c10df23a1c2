/*
 * Makes keyhole the only way out for what is behind an interface: an nftables table sends TCP and
 * DNS from there to our sockets, and drops the rest. The table outlives the process, and with no
 * sockets behind it lets nothing through. Every `name` must have passed interface_check_name().
 */
#pragma once

#include "lib/url/address.h"

struct diversion_socket {
    int descriptor; /* non-blocking */
    struct endpoint local;
};

struct diversion {
    int lock;
    struct diversion_socket traffic;      /* TCP to any port but 53 */
    struct diversion_socket traffic_ipv6; /* -1 if the interface has no IPv6 address */
    struct diversion_socket dns_udp;
    struct diversion_socket dns_tcp;
};

/* Replaces any earlier table for the interface, with no moment in which there is none. */
MUST_CHECK struct diversion *diversion_start(const char *name, struct error *error);
/* After the last start: they were for nft, and no later child is to have them. */
MUST_CHECK bool diversions_give_up_capabilities(struct error *error);
/* Closes the sockets, and leaves the table. */
void diversion_free(struct diversion *diversion);

/* Removes the table, if there is one. Fails while a keyhole serves the interface. */
MUST_CHECK bool diversion_remove(const char *name, struct error *error);
