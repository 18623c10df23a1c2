/*
 * The canonical request of Signature Version 4: the text that a signature covers. The rules are in
 * the IAM User Guide, "Create a signed AWS API request". No I/O.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/message.h"

struct aws_request {
    /* As the origin will get it: `authority` and `length` stand for Host and Content-Length. */
    const struct http_head *head;
    struct slice signed_headers; /* lower case, ascending, separated by semicolons */
    struct slice payload_hash;   /* or a word that stands for one */
    bool path_is_object_key;     /* as in S3: not normalised, and escaped once instead of twice */
};

void aws_write_canonical_request(struct buffer *output, const struct aws_request *request);

/* The order of names and parameters: by byte. Less than, equal to or greater than zero. */
int aws_compare(struct slice a, struct slice b);
