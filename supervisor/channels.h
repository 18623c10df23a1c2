/* The channels between children. A child that restarts gets new ones, and so do its peers. */
#pragma once

#include "supervisor/policy_registry.h"

/* For a child that has just become ready: joins it to each of its peers that is ready too. */
MUST_CHECK bool channels_join(struct policy_registry *registry, const struct child *child,
                              unsigned workers, struct error *error);
