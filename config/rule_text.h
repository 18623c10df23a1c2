/* The rule grammar: [METHOD,... ][scheme://]host[:port][/path][?name=value] */
#pragma once

#include "policy/rule.h"

/* Results live in `arena`. Messages have the form "cause; fix". */
MUST_CHECK bool host_pattern_parse(struct slice text, struct arena *arena,
                                   struct host_pattern *host, struct error *error);
MUST_CHECK struct rule *rule_parse(struct slice text, enum effect effect, struct arena *arena,
                                   struct error *error);
