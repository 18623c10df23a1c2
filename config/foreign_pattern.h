/*
 * Finds what people paste into a rule from API docs, routers, shells and regular expressions. Read
 * as plain text it would match no request, and a deny rule would then deny nothing. A percent
 * escape is never taken for such syntax, so every path can still be written. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"

/*
 * `target` is a rule's path and query. If it has foreign syntax, adds the nearest target in our own
 * syntax to `fixed`. `is_strict` also counts what real paths sometimes hold, such as ( and $.
 */
MUST_CHECK bool foreign_pattern_find(struct slice target, bool is_strict, struct buffer *fixed);

/* Whether a host name is like 10.2.0.1-9 or 10.2.x.x. */
bool name_is_like_range(struct slice name);
