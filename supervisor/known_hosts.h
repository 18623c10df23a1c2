/* The host keys that the user trusts. They are read with the policy, and sent as a part of it. */
#pragma once

#include "lib/base/words.h"
#include "policy/policy.h"

/* Adds the paths of the user's file and the system's, if the policy has an ssh:// rule. */
void known_hosts_list_files(const struct policy *policy, struct words *files);
/* Adds those that exist to the policy's `known_hosts`. */
MUST_CHECK bool known_hosts_read(struct policy *policy, struct error *error);
