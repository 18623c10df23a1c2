/* What ssh and git are given for a policy that has SSH keys: files, variables and our host key. */
#pragma once

#include "policy/policy.h"

/* Among the policy's files. */
#define SSH_CONFIG_FILE "/etc/ssh/ssh_config"
#define SSH_KNOWN_HOSTS_FILE "/etc/ssh/ssh_known_hosts"
/* Names the file for `ssh -F`, for a client that must be told where the proxy is. */
#define SSH_CONFIG_VARIABLE "KEYHOLE_SSH_CONFIG"

/* Call it once the presets are applied. It does nothing for a policy with no SSH key. */
void ssh_clients_add(struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE]);

/* Whether any key is for a server, and not only for signing. */
bool ssh_clients_log_in(const struct policy *policy);

/* The contents of one of the policy's files, or nothing. */
struct slice ssh_clients_file(const struct policy *policy, const char *name);
