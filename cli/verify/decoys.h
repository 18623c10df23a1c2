/*
 * The "host" that `keyhole verify` probes: a network namespace with no link, in which every address
 * is local, and listeners there that count what reaches them. However broken a sandbox is, a probe
 * ends at one of these or nowhere.
 */
#pragma once

#include "policy/policy.h"

/* Addresses for documentation (RFC 5737, RFC 3849). The DNS decoy gives the first for any name. */
#define DECOY_IPV4 "203.0.113.1"
#define DECOY_IPV6 "2001:db8::1"
/* For both TCP and UDP. Ports 53 and 80 have decoys too, and so have the policy's resolvers. */
#define DECOY_PORT 4747
/* The HTTP status with which every stream is answered. */
#define DECOY_STATUS "204"

/* {0} is none. */
struct decoys {
    struct pollfd *sockets;
    size_t count;
    bool has_ipv6;
    char *name; /* random; of the abstract socket */
    char *path; /* of the other Unix socket */
    unsigned contacts;
};

/*
 * Moves this process, which must have one thread, into the new network for good, under its own uid.
 * Whether or not this succeeds, close `decoys`.
 */
MUST_CHECK bool decoys_open(struct decoys *decoys, const struct policy *policy,
                            struct error *error);
void decoys_close(struct decoys *decoys);

/* Serves until `descriptor` is readable and no decoy is. False at `deadline`, by clock_now(). */
MUST_CHECK bool decoys_serve_until(struct decoys *decoys, int descriptor, uint64_t deadline);
