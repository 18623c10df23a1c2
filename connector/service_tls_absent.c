/* For the connector of every policy that has no service. See service_tls.h. */
#include "connector/service_tls.h"

bool service_tls_prepare(const struct policy *policy, struct error *error)
{
    (void)policy;
    return error_set(error, "--via needs keyhole-via in place of keyhole-connector");
}

struct service_tls *service_tls_start(const struct dial_plan *plan, int descriptor)
{
    (void)plan;
    (void)descriptor;
    fatal("this connector has no TLS");
}

void service_tls_cancel(struct service_tls *connection)
{
    REQUIRE(!connection);
}
