/* Reads the fields in which a client states its Signature Version 4. No I/O. */
#pragma once

#include "lib/base/slice.h"

#define AWS_ALGORITHM "AWS4-HMAC-SHA256"

/* Slices of the field's value. */
struct aws_authorization {
    struct slice access_key;
    struct slice scope; /* DAY/REGION/SERVICE/aws4_request */
    struct slice day;
    struct slice region;
    struct slice service;
    struct slice signed_headers; /* lower case, ascending, separated by semicolons */
};

/* Takes Credential, SignedHeaders and Signature, each once, and nothing else. */
MUST_CHECK bool aws_authorization_parse(struct slice value,
                                        struct aws_authorization *authorization);

/* From YYYYMMDDTHHMMSSZ to seconds since 1970. */
MUST_CHECK bool aws_timestamp_parse(struct slice text, int64_t *seconds);

/* A SHA-256 digest or HMAC in lower-case hex. */
bool aws_is_digest(struct slice text);
