/*
 * What the URI of an MCP resource may mean. Servers differ, so it has several readings, as a path
 * does. URIs and patterns are in the form that operation_spell() gives. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

/* Whether a URI or a pattern has every reading. A dot segment or a stray % has none. */
bool resource_is_readable(struct slice uri);
/* False if a server may resolve it to something that no pattern would foresee, as with "..". */
bool resource_is_plain(struct slice uri);

/*
 * For a plain URI: whether it matches under every reading. Rules that refuse match loosely, which
 * is under any reading and in any case.
 */
bool resource_matches(struct slice pattern, struct slice uri, bool loose);
