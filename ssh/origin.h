/*
 * The connection to the real server. Its host key is checked before the supervisor is asked for a
 * signer, so a key signs nothing for a stranger. Any failure ends the session.
 */
#pragma once

#include "ssh/connection.h"

/* Dials it, the first time. True once we have logged in. */
bool origin_is_ready(struct connection *connection);
/* For the session's two answers. Each takes the socket. */
void origin_take_socket(struct connection *connection, int server);
void origin_take_signer(struct connection *connection, int signer);

void origin_advance(struct connection *connection);
/* By this policy, which may be newer than the connection. False if it has ended the session. */
MUST_CHECK bool origin_check_host_key(struct connection *connection, const struct policy *policy);
