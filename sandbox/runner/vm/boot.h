/* The first steps of the guest's process 1, from the initramfs to the user's identity. */
#pragma once

#include "lib/base/error.h"

/* The runner's enter(). */
MUST_CHECK int boot_enter(char **arguments, struct error *error);
