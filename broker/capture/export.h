/*
 * Under `keyhole login` only: sends each login that the client obtains to the process that stores
 * it. A packet has two strings, the login and its profile. The client gets placeholders as ever.
 */
#pragma once

#include "filter/exchange.h"

/* Takes the socket, before any worker runs. */
void export_attach(int socket);

/* As a filter's `head`, in the inspect phase. */
MUST_CHECK bool export_read_request(struct exchange *exchange, struct http_head *head);
/* With the origin's own reply, once it is whole. False if it has refused that. */
MUST_CHECK bool export_login(struct exchange *exchange, unsigned status, struct slice reply);
