/*
 * AWS Signature Version 4. The agent signs with a placeholder as its access key, and the broker
 * signs the request again with the real one. No I/O.
 */
#pragma once

#include "broker/request/rewrite.h"
#include "credentials/aws.h"

/* Whether the request is signed with a usable placeholder, over a payload hash that it omits. */
bool aws_needs_body(const struct rewrite *rewrite, const struct http_head *head);

/*
 * Signs again a request that is signed with a usable placeholder, and adds its secret to `swapped`.
 * Leaves any other request alone. This must be the last change to what is signed.
 */
MUST_CHECK struct failure aws_sign(struct rewrite *rewrite, struct http_head *head,
                                   const struct slice *body);
