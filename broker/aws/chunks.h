/*
 * Signs the chunks of an aws-chunked body again, as it streams. A signature comes before the data
 * that it covers, so one chunk is held at a time. Every length stays as it was. The rules are in
 * the S3 API Reference, "Transferring Payload in Multiple Chunks". No I/O.
 */
#pragma once

#include "broker/aws/signature.h"
#include "lib/base/budget.h"
#include "lib/http/end.h"

#define AWS_CHUNK_LIMIT ((size_t)1024 * 1024)

/* Set the first three, and the account that pays; the rest starts as zero. */
struct aws_chunks {
    struct aws_signer signer;
    char signature[AWS_DIGEST_LENGTH]; /* the latest; at first that of the request's head */
    bool has_trailer;
    struct charge memory; /* for `held` */

    enum {
        AWS_CHUNKS_HEADER,
        AWS_CHUNKS_DATA,
        AWS_CHUNKS_TRAILER,
        AWS_CHUNKS_END, /* only the empty line is to come */
        AWS_CHUNKS_DONE,
    } state;
    struct buffer held;    /* the line so far, or the chunk with its header */
    size_t header_length;  /* in `held` */
    size_t size;           /* of the chunk's data */
    struct buffer trailer; /* its fields, in the form that is signed */
};

/* Takes the next piece of the body, and adds what can be sent to `output`. */
MUST_CHECK struct failure aws_chunks_sign(struct aws_chunks *chunks, struct slice data,
                                          struct buffer *output);
/* Refuses a body that has ended early. */
MUST_CHECK struct failure aws_chunks_finish(const struct aws_chunks *chunks);
/* Takes null. */
void aws_chunks_free(struct aws_chunks *chunks);
