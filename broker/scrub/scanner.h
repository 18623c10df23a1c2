/*
 * Overwrites the secrets in a stream, however it is split, in constant memory. No I/O.
 *
 * It holds back the run of bytes at the end of what it has seen that could be part of any secret,
 * judging by alphabet.h and never by a secret's bytes. Of a long run it holds little more than the
 * longest form of a secret. The run may be wrapped over lines (wraps.h), so a line that ends in a
 * word waits for the next line, or until it is released.
 */
#pragma once

#include "broker/scrub/scrubber.h"

/* The values that were loaded after a stream began. Its owner may change it between calls. */
struct later_values {
    const struct scrubber *scrubber; /* or null */
    /* The index that each of its secrets has in the first scrubber, or POLICY_SECRET_LIMIT. */
    uint8_t secrets[POLICY_SECRET_LIMIT];
    const struct scrubber *captured; /* of the captured credentials, or null */
};

/* Set the first five; the rest starts as zero. */
struct scanner {
    const struct scrubber *scrubber;
    const struct later_values *later; /* or null */
    struct scrub_hits *hits;          /* added to before the text is emitted */
    /* Or null. Gets the scrubbed text, which lasts for the call. It must not use the scanner. */
    void (*emit)(void *context, struct slice text);
    void *context;

    uint64_t passed;              /* the bytes that are dealt with; the rest are in `held` */
    struct buffer held;           /* as it came, since hits may overlap */
    struct buffer masked_ahead;   /* the front of `held`, as an earlier hit has overwritten it */
    struct buffer captured_ahead; /* the same, with the hits on captured values too */
    size_t released;              /* the bytes at the front of `held` that have been emitted */
};

void scanner_write(struct scanner *scanner, struct slice data);
/* Ends a message with `last`, which may be empty, and holds nothing back. Another may follow. */
void scanner_flush(struct scanner *scanner, struct slice last);
/* Whether it holds finished lines, and no unfinished word after them. */
bool scanner_holds_lines(const struct scanner *scanner);
/* Emits the finished lines. The rest of a secret that begins in them is still found. */
void scanner_release_lines(struct scanner *scanner);
/* scrubber_mask() with this scanner's values and hits, for a whole text outside the stream. */
size_t scanner_mask(const struct scanner *scanner, struct slice text, struct buffer *masked);
/* Drops what is held back. */
void scanner_free(struct scanner *scanner);
