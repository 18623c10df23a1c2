/*
 * The proxy's listening sockets. The first worker accepts, and gives connections to each in turn.
 */
#pragma once

#include "ipc/listener.h"
#include "proxy/proxy.h"

/* Takes the descriptor. */
MUST_CHECK bool acceptor_add(struct proxy *proxy, struct listener listener, struct error *error);
void acceptors_start(struct proxy *proxy);
void acceptors_close(struct proxy *proxy);
