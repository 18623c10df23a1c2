/* Starts keyhole-signer (signer/main.c), the one process that reads an SSH key. */
#pragma once

#include "policy/session_target.h"
#include "supervisor/helper.h"

/* A socket to the user's ssh-agent, or -1. */
MUST_CHECK int signer_connect_agent(struct error *error);

/* It only checks the key, which `source` holds or leads to. Calls back as helper_start() does. */
void signer_check(struct helper *helper, const struct secret *secret, int source);

/* It signs as the target permits. Gives the session's socket to it, or -1. It calls back too. */
MUST_CHECK int signer_start(struct helper *helper, const struct secret *secret, int source,
                            const struct session_target *target);
