/*
 * Overwrites the secrets in a stream, however it is split, in constant memory. No I/O.
 *
 * It holds back the run of bytes at the end of what it has seen that could be part of any secret,
 * judging by alphabet.h and never by a secret's bytes. Of a long run it holds little more than the
 * longest form of a secret. It never holds a finished line.
 */
#pragma once

#include "broker/scrub/scrubber.h"

/* Set the first four; the rest starts as zero. */
struct scanner {
    const struct scrubber *scrubber;
    struct scrub_hits *hits; /* added to before the text is emitted */
    /* Gets the scrubbed text, which lasts for the call. It must not use the scanner. May be null.
     */
    void (*emit)(void *context, struct slice text);
    void *context;

    uint64_t passed;     /* the bytes that are dealt with; the rest are in `held` */
    struct buffer held;  /* as it came, since hits may overlap */
    size_t masked_ahead; /* the bytes at the front of `held` that an earlier hit covers */
};

void scanner_write(struct scanner *scanner, struct slice data);
/* Ends a message with `last`, which may be empty, and holds nothing back. Another may follow. */
void scanner_flush(struct scanner *scanner, struct slice last);
/* Drops what is held back. */
void scanner_free(struct scanner *scanner);
