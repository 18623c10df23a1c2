/* Has running instances read their policies again. */
#pragma once

#include "cli/control/instances.h"

/* Asks each that was gathered and prints a line about it. Gives `keyhole reload`'s exit status. */
int instances_reload(struct instances *instances);
