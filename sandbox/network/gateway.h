/*
 * The sandbox's network: a namespace with only `lo`, in which every address is local. Its listening
 * sockets are served from outside, so with no proxy there is nothing to connect to.
 */
#pragma once

#include "ipc/listener.h"
#include "policy/policy.h"

/*
 * Where the DNS stub and the ports that rules name listen. It lies outside 127/8, or getaddrinfo()
 * would find no usable network, and in the range for benchmarks (RFC 2544), which no real host has.
 */
extern const struct address gateway_address;

/* Fails if a rule names port 53, which behind either kind of gateway is the DNS stub's. */
MUST_CHECK bool gateway_check_policy(const struct policy *policy, struct error *error);

/*
 * Moves this process, which must have one thread, into new user and network namespaces under its
 * own uid and gid. Sends each listening socket down `channel` as a NOTE_SOCKET.
 */
MUST_CHECK bool gateway_enter(const struct policy *policy, int channel, struct error *error);
