/*
 * Host ports: the services on this machine's loopback that a sandbox may reach with no
 * upstream.private. Each is named, with its port, by an allow or ask rule. No I/O.
 */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

/* Follows a rule that the agent may have prompted, which looks no riskier than any other. */
#define HOST_PORT_WARNING                                                                          \
    "lets a sandbox reach a service on this machine, which may trust any local client; check "     \
    "what listens on that port"

/* Whether a rule for this host, in canonical form, would name a host port. */
bool host_is_localhost(struct slice host);
/* Of localhost, 127.0.0.1 or [::1], with IPv4 first. Returns how many; 0 for any other host. */
size_t loopback_addresses(const struct destination *destination, struct address addresses[2]);

/* A wildcard names no host port, and nor does any rule under `serve`. */
bool policy_names_host_port(const struct policy *policy, const struct destination *destination);
/* The same, and `address` is where that host lies. */
bool policy_opens_host_port(const struct policy *policy, const struct destination *destination,
                            const struct address *address);
