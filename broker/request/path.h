/* The place path:NUMBER. No I/O. */
#pragma once

#include "broker/request/rewrite.h"

/*
 * Refuses foreign keys and swaps placeholders in a path, which comes without its query. A segment
 * has no name to say what it holds, so it is a secret's place only where the secret's `to` matches.
 */
MUST_CHECK struct failure path_rewrite(struct rewrite *rewrite, struct slice *path);
