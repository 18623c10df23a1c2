/*
 * Passes a reply on to `client` with every secret overwritten. Each call gives {0}, or the failure
 * with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/body.h"
#include "broker/scrub/range.h"

/* Set the first two; the rest starts as zero. */
struct reply_scrub {
    const struct scrubber *scrubber;
    struct http_end *client;
    struct budget_account *account; /* pays for a decoder; may be null */
    struct later_values later;      /* the caller keeps it up to date */
    size_t extra_margin;            /* around a range, for captured values */
    struct scrub_hits hits;
    struct range range;

    struct arena arena;            /* the overwritten text of the latest head or trailers */
    struct compressed *compressed; /* null unless the body is */
    struct frame_scrub *frames;    /* null unless it is a WebSocket */
    struct grpc_scrub *grpc;       /* null unless it is gRPC */
    struct scanner scanner;        /* for any other body */
    uint64_t remaining;            /* of the body, or HTTP_LENGTH_UNKNOWN */
};

enum coding reply_coding(const struct http_fields *fields);

/* Asks the origin for a reply that can be read. New fields are made in `arena`. */
void reply_scrub_prepare_request(struct reply_scrub *scrub, struct http_head *request,
                                 struct arena *arena);
/* Whether this is a part of a compressed body. If so, use range_restart() and ask again. */
bool reply_scrub_needs_start(const struct reply_scrub *scrub, const struct http_head *head);

MUST_CHECK struct failure reply_scrub_head(struct reply_scrub *scrub, struct http_head *head);
MUST_CHECK struct failure reply_scrub_data(struct reply_scrub *scrub, struct slice data);
MUST_CHECK struct failure reply_scrub_finish(struct reply_scrub *scrub,
                                             struct http_fields *trailers);

/* Whether it has work left that waits for reply_scrub_resume(). See compressed.c. */
bool reply_scrub_is_busy(const struct reply_scrub *scrub);
MUST_CHECK struct failure reply_scrub_resume(struct reply_scrub *scrub);
/* Whether the client has all of its range of a compressed body, so that the rest is of no use. */
bool reply_scrub_has_enough(const struct reply_scrub *scrub);

/* Whether a stream of unknown length has finished lines that wait. See scanner.h. */
bool reply_scrub_holds_lines(const struct reply_scrub *scrub);
MUST_CHECK struct failure reply_scrub_release_lines(struct reply_scrub *scrub);

/* Drops what is still held back. */
void reply_scrub_free(struct reply_scrub *scrub);
