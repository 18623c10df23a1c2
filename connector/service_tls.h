/*
 * TLS to the team's service of `run --via`. The connector keeps the TLS connection, and gives out
 * one end of a socket pair that carries its plaintext.
 *
 * Only keyhole-via, which runs in the connector's place, links service_tls.c. keyhole-connector
 * gets service_tls_absent.c from the library instead, and so no TLS code.
 */
#pragma once

#include "connector/dialer.h"

struct service_tls;

/* Before confinement, for a policy with a service. It trusts the system's roots and the policy's.
 */
MUST_CHECK bool service_tls_prepare(const struct policy *policy, struct error *error);

/*
 * Takes a socket that is connected to the service. The plan's callback gets the plaintext socket
 * once the certificate is verified, and never before this returns. The result is gone by then.
 */
struct service_tls *service_tls_start(const struct dial_plan *plan, int descriptor);
/* No callback follows. Takes null. */
void service_tls_cancel(struct service_tls *connection);
