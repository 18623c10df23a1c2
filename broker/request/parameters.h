/* The places query:NAME and form:NAME, which share the syntax NAME=VALUE&NAME=VALUE. No I/O. */
#pragma once

#include "broker/request/rewrite.h"

/*
 * Refuses foreign keys and swaps placeholders in a query, without its question mark, or in a form.
 * `kind` says which. Every byte but those of a swapped value stays as it was.
 */
MUST_CHECK struct failure parameters_rewrite(struct rewrite *rewrite, enum place_kind kind,
                                             struct slice *parameters);
