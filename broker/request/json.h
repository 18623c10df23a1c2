/* The place json:/POINTER. The document is read where it lies, and never written anew. No I/O. */
#pragma once

#include "broker/request/rewrite.h"

/*
 * Refuses foreign keys and swaps placeholders. Text that is not JSON, or repeats a name on the way
 * to a place, is refused on an exclusive host and left alone on any other.
 */
MUST_CHECK struct failure json_rewrite(struct rewrite *rewrite, struct slice *text);
