/* Ports, as the flags of `run` and the policy's sandbox section spell them. */
#pragma once

#include "policy/policy.h"

/* The rule that --host-port and sandbox.host_ports stand for. It takes the port. */
#define HOST_PORT_RULE "tcp://localhost:%u"

MUST_CHECK bool port_parse(struct slice text, uint16_t *port, struct error *error);
/* [HOST_PORT:]PORT */
MUST_CHECK bool port_mapping_parse(struct slice text, struct port_mapping *mapping,
                                   struct error *error);
