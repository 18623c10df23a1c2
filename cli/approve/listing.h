/* keyhole approve --list */
#pragma once

#include "cli/instances/instances.h"

/* Prints the requests in the instances' queues, oldest first. */
void listing_print(const struct instances *instances, bool as_json);
