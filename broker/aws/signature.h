/* Computes a Signature Version 4. It judges nothing, and wipes the keys that it derives. No I/O. */
#pragma once

#include "credentials/aws.h"
#include "lib/base/buffer.h"
#include "lib/http/message.h"

#define AWS_DIGEST_LENGTH 64 /* in hex; also of a signature */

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
