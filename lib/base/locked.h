/* Memory for secrets that last: never swapped out, left out of core dumps, between guard pages. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

/* Zeroed, and aligned for any type. Each call costs whole pages and several system calls. */
MUST_CHECK void *locked_allocate(size_t size, struct error *error);
/* Wipes it. Takes null. */
void locked_free(void *memory);
