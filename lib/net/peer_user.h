/*
 * Which local user is at the other end of a connection. A Unix socket says so itself. For TCP, the
 * kernel's table of sockets is asked, as sock_diag(7) describes.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/url/address.h"

/* A descriptor for asking about this network namespace's sockets, from one thread; or -1. */
MUST_CHECK int peer_user_open_table(struct error *error);
/* Whether the table can answer for the clients of this listening TCP socket. */
MUST_CHECK bool peer_user_check_listener(int listener, struct error *error);

/* False if the peer is not in this network namespace, or if no process has its socket any more. */
MUST_CHECK bool peer_user_of_tcp(int table, int connection, const struct endpoint *peer,
                                 uid_t *user);
MUST_CHECK bool peer_user_of_unix(int connection, uid_t *user);
