/* In the guest: sends all that is not for localhost to qemu's user-mode network. */
#pragma once

#include "lib/base/error.h"

MUST_CHECK bool guest_network_start(struct error *error);
