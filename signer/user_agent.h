/* A key that stays in the user's ssh-agent. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Adds the public key that an agent's list of keys has under this fingerprint or comment. With no
 * name, the list must have only one. No I/O.
 */
MUST_CHECK bool user_agent_choose(struct slice list, struct slice name, struct buffer *public_key,
                                  struct error *error);
/* Asks for the list, and does the same. */
MUST_CHECK bool user_agent_find(int agent, struct slice name, struct buffer *public_key,
                                struct error *error);

/* Adds a signature as on the wire. */
MUST_CHECK bool user_agent_sign(int agent, struct slice public_key, struct slice algorithm,
                                struct slice data, struct buffer *signature);
