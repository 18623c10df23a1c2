/*
 * Serves a connection to GIT_SIGNING_HOST, which has no origin. Its one command, "sign", reads a
 * commit or a tag and prints the signature. The signer gets only the digest. The signature is
 * logged in the connection's own record, so the session ends with it.
 */
#pragma once

#include "ssh/command.h"

/* All three are for a connection whose session has not ended. */
bool signing_is_served(const struct connection *connection);
void signing_advance(struct command *command);
/* Takes the socket. */
void signing_take_signer(struct connection *connection, int signer);
