/* Tells a starting child process which policies are behind an interface: see worker/gate.h. */
#pragma once

#include "supervisor/child.h"
#include "supervisor/supervisor.h"

/* It must come after all other listeners, since the proxy gives a listener to the latest gate. */
MUST_CHECK bool gates_configure(const struct supervisor_options *options, struct child *process,
                                bool is_proxy, struct error *error);
