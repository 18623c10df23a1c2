/*
 * The place json:/POINTER. The document is never written anew, and the JSON library, which does not
 * wipe its memory, never sees a secret. No I/O.
 */
#pragma once

#include "broker/request/rewrite.h"

/*
 * Refuses foreign keys and swaps placeholders. Text that is not JSON, or repeats a member's name,
 * is refused on an exclusive host and left alone on any other.
 */
MUST_CHECK struct failure json_rewrite(struct rewrite *rewrite, struct slice *text);
