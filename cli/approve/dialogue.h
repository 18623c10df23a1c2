/* keyhole approve on a terminal: shows one waiting request at a time, and takes the answer. */
#pragma once

#include "cli/instances/instances.h"

/* Until the operator quits. */
MUST_CHECK bool dialogue_run(struct instances *instances, struct error *error);
