/* Memory for secrets that last: never swapped out, left out of core dumps, between guard pages. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

/* Zeroed, and aligned for any type. Pieces under 2 KiB share pages; others cost whole ones. */
MUST_CHECK void *locked_allocate(size_t size, struct error *error);
/* For what only adds speed. Null once a quarter of `ulimit -l` is in use. */
MUST_CHECK void *locked_allocate_optional(size_t size);
/* Wipes it. Takes null. */
void locked_free(void *memory);
