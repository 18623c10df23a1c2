/*
 * Finds foreign keys in a multipart body (RFC 7578, RFC 2046) as it streams. It changes nothing,
 * and keeps at most a line. What servers could read in different ways is refused. No I/O.
 */
#pragma once

#include "broker/request/rewrite.h"

struct multipart;

/* In the rewrite's arena. Null unless the Content-Type names one boundary beyond doubt. */
struct multipart *multipart_new(const struct rewrite *rewrite, struct slice content_type);

/* The next piece of the body, which may go to the origin if this does not refuse it. */
MUST_CHECK struct failure multipart_check(struct multipart *form, struct slice data);
