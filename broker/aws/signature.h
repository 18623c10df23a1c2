/* Computes a Signature Version 4. It judges nothing, and wipes the keys that it derives. No I/O. */
#pragma once

#include "broker/aws/canonical.h"
#include "broker/aws/credentials.h"

/* SHA-256, in lower-case hex. */
void aws_write_digest(struct buffer *output, struct slice bytes);

/* The value of Authorization. `scope` is DAY/REGION/SERVICE/aws4_request. */
void aws_write_authorization(struct buffer *output, const struct aws_request *request,
                             const struct aws_credentials *credentials, struct slice timestamp,
                             struct slice scope);
