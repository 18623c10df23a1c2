/* Runs nft(8), by its absolute path, in / and with an empty environment. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

/* Applies all of `commands` in one transaction, or none. The error says what to do about it. */
MUST_CHECK bool nft_apply(struct slice commands, struct error *error);
