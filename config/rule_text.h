/* The rule grammar: [METHOD,... ][scheme://]host[:port][/path][?name=value] */
#pragma once

#include "lib/base/buffer.h"
#include "policy/rule.h"

/* Results live in `arena`. Messages have the form "cause; fix". */
MUST_CHECK bool host_pattern_parse(struct slice text, struct arena *arena,
                                   struct host_pattern *host, struct error *error);
MUST_CHECK struct rule *rule_parse(struct slice text, enum effect effect, struct arena *arena,
                                   struct error *error);

/*
 * `target` is a rule's path and query. If it has foreign syntax, adds the nearest target in our own
 * syntax to `fixed`. `is_strict` also counts what real paths sometimes hold, such as ( and $.
 */
MUST_CHECK bool foreign_pattern_find(struct slice target, bool is_strict, struct buffer *fixed);

/* Whether a host name is like 10.2.0.1-9 or 10.2.x.x. */
bool name_is_like_range(struct slice name);
