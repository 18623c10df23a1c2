/* The proxy's listening sockets. The first worker accepts, and deals connections out in turn. */
#pragma once

#include "proxy/proxy.h"
#include "role/listener.h"

/* Takes the descriptor. */
void acceptor_add(struct proxy *proxy, struct listener listener);
void acceptors_start(struct proxy *proxy);
void acceptors_close(struct proxy *proxy);
