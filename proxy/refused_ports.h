/* Connections to ports that the policy does not name. Call these on the first worker's thread. */
#pragma once

#include "proxy/proxy.h"

/* One for each listener, so that a scan behind one gate does not hide another's. */
struct refused_ports {
    struct proxy *proxy;
    const struct gate *gate; /* or null */
    struct record_budget budget;
};

/* Logs the refusals that are waiting on a LISTENER_RESETS socket. */
void refused_ports_read(struct refused_ports *ports, int descriptor);

/* Whether to serve a client of a LISTENER_DIVERTED socket. If not, it is reset, closed and logged.
 */
MUST_CHECK bool refused_ports_admit(struct refused_ports *ports, int descriptor);
