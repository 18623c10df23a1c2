/* Tells a starting role which policies are behind an interface: see role/gate.h. */
#pragma once

#include "cli/supervisor/child.h"
#include "cli/supervisor/supervisor.h"

/* It must come after all other listeners, since the proxy gives a listener to the latest gate. */
MUST_CHECK bool gates_brief(const struct supervisor_options *options, struct child *role,
                            bool is_proxy, struct error *error);
