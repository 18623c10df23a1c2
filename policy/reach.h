/* Which process may have a connection to a destination, whatever is then sent on it. No I/O. */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

enum reach {
    REACH_NONE,   /* the policy allows no request or tunnel to this host and port */
    REACH_PROXY,  /* a tunnel, or a host with no secret */
    REACH_BROKER, /* a host with a secret */
};

enum reach policy_reach(const struct policy *policy, const struct destination *destination);
