/* Absolute http and https URLs, read strictly: what parsers disagree on is refused. */
#pragma once

#include "lib/url/destination.h"

struct url {
    struct destination destination;
    /* Slices of the text. */
    struct slice target;   /* path and query; empty or starting with ? if the path is absent */
    struct slice fragment; /* with its #; empty if there is none */
};

/* Gives REFUSAL_NONE, REFUSAL_USERINFO or REFUSAL_MALFORMED. */
MUST_CHECK enum refusal url_parse(struct slice text, struct url *url);
/* The same, or else tls://host[:port] or tcp://host:port. */
MUST_CHECK enum refusal url_parse_with_tunnels(struct slice text, struct url *url);

/* Printable ASCII with no space and no backslash: parsers drop or rewrite every other byte. */
bool url_has_only_safe_bytes(struct slice text);
