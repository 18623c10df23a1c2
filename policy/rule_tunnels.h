/* What follows from a policy's tls:// and tcp:// rules as a whole. No I/O. */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

/* Each has listening sockets of its own in a sandbox. */
#define TCP_HOST_LIMIT 128

/*
 * Raw bytes name no host, so behind a gateway each tcp:// host is dialled at an address of its own:
 * a literal at itself, and a name at one of those that follow the gateway's.
 */
struct tcp_host {
    struct destination destination; /* without a port */
    struct address address;
};

/* The index's `tcp_host_count` if the canonical name is not among its tcp:// hosts. */
size_t tcp_host_number(const struct rule_index *index, struct slice name);
/* False once `number`, which starts at 0, is past the last. */
MUST_CHECK bool policy_tcp_host(const struct policy *policy, const struct address *gateway,
                                size_t number, struct tcp_host *host);
/* The address of any name: the gateway's, unless it is a tcp:// host. */
struct address policy_address_of(const struct policy *policy, const struct address *gateway,
                                 struct slice name);
/*
 * Where a client's connection to this host arrives if no DNS server has a say: the address of a
 * literal or of localhost, as the kernel dials it. None for any other name.
 */
struct address destination_fixed_address(const struct destination *destination);
/* False, with `destination` untouched, unless the address is a tcp:// host's. */
bool policy_find_dialled(const struct policy *policy, const struct address *gateway,
                         const struct endpoint *dialled, struct destination *destination);

/* Whether a rule other than tcp:// allows this port, so that a client there may name its host. */
bool policy_shares_port(const struct policy *policy, uint16_t port);
