/* Computes a Signature Version 4. It judges nothing, and wipes the keys that it derives. No I/O. */
#pragma once

#include "broker/aws/canonical.h"
#include "credentials/aws.h"

#define AWS_DIGEST_LENGTH 64 /* in hex; also of a signature */

/* What the signatures of one request share. */
struct aws_signer {
    struct slice secret_key;
    struct slice timestamp;
    struct slice scope; /* DAY/REGION/SERVICE/aws4_request */
};

/* The signature of a string to sign that begins with `algorithm` and ends with `digests`. */
void aws_write_signature(struct buffer *output, const struct aws_signer *signer,
                         const char *algorithm, struct slice digests);

/* SHA-256, in lower-case hex. */
void aws_write_digest(struct buffer *output, struct slice bytes);

/* The value of Authorization. `scope` is DAY/REGION/SERVICE/aws4_request. */
void aws_write_authorization(struct buffer *output, const struct aws_request *request,
                             const struct aws_credentials *credentials, struct slice timestamp,
                             struct slice scope);
