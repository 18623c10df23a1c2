/* Connections to ports that the policy does not name. Call these on the first worker's thread. */
#pragma once

#include "proxy/proxy.h"

/* Logs the refusals that are waiting on a LISTENER_RESETS socket. */
void refused_ports_read(struct proxy *proxy, int descriptor);

/* Whether to serve a client of a LISTENER_DIVERTED socket. If not, it is reset, closed and logged.
 */
MUST_CHECK bool refused_ports_admit(struct proxy *proxy, int descriptor);
