/* mise's settings hold variables and tokens beside the versions that its shims go by. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Writes a file for mise that names the same tools and versions, and nothing else. A version that
 * cannot be read becomes one that is not installed, so that its shim fails.
 */
void mise_config_reduce(struct slice text, struct buffer *output);
