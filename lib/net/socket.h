/* Converts addresses for the socket API. New sockets are non-blocking and close-on-exec. */
#pragma once

#include <sys/socket.h>

#include "lib/url/address.h"

socklen_t endpoint_to_socket_address(const struct endpoint *endpoint,
                                     struct sockaddr_storage *address);
/* A mapped IPv4 address comes out as IPv4. False for a family other than IPv4 and IPv6. */
MUST_CHECK bool endpoint_from_socket_address(const struct sockaddr *address,
                                             struct endpoint *endpoint);
/* The local end of a socket: for an accepted one, what the client dialled. */
MUST_CHECK bool socket_local_endpoint(int descriptor, struct endpoint *endpoint);
/* What the client of an accepted socket dialled, before netfilter changed the destination. */
MUST_CHECK bool socket_original_endpoint(int descriptor, struct endpoint *endpoint);

/* A listening TCP socket with TCP_NODELAY, which accepted sockets inherit; or -1. */
MUST_CHECK int socket_listen(const struct endpoint *endpoint, struct error *error);

/* setsockopt() for an option that is an int. */
MUST_CHECK bool socket_set_option(int descriptor, int level, int option, int value);

/* Whether an errno means that this process or machine has run out of descriptors or memory. */
bool socket_error_is_shortage(int cause);
