/* Connections to ports that the policy does not name. Call these on the first worker's thread. */
#pragma once

#include "proxy/dns_names.h"
#include "proxy/proxy.h"

/* One for each listener, so that a scan behind one gate does not hide another's. */
struct refused_ports {
    struct proxy *proxy;
    const struct gate *gate; /* or null */
    struct record_budget budget;
    struct dns_names *names; /* shared by the listeners of one gate */
};

/* For struct dns_zone. The context is a struct refused_ports. */
struct address refused_ports_assign(void *context, struct slice name);

/* Logs the refusals that are waiting on a LISTENER_RESETS socket. */
void refused_ports_read(struct refused_ports *ports, int descriptor);

/* Whether to serve a LISTENER_DIVERTED client. If not, it is logged, reset and closed. */
MUST_CHECK bool refused_ports_admit(struct refused_ports *ports, int descriptor);
