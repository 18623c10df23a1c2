/* Finds the credentials that a reply mints, and puts placeholders where they were. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/message.h"
#include "policy/capture.h"

/* Of the things that are found in one reply. */
#define SPOT_LIMIT 4096

/* One credential. Its text is in the reply's arena. */
struct minted {
    const struct capture *capture;
    const struct place *place;
    bool is_refresh;
    struct slice value;       /* for AWS, ID:SECRET:TOKEN */
    struct slice expiry;      /* as the reply spells it; or empty */
    struct slice url;         /* or empty */
    struct slice href;        /* a valid URL, if the capture has a place for one */
    struct slice header;      /* the field that the client is told to send it in; or empty */
    struct slice placeholder; /* the caller sets it */
    bool is_withheld;         /* and this: the value goes nowhere, and is not scrubbed */
};

/* Set the first three; the rest starts as zero. */
struct minting_reply {
    struct arena *arena;
    struct http_fields *fields;
    struct slice body;

    struct minted *minted;
    size_t count;
    /* Those that have values in a body, and cannot read one in this format. */
    capture_set unread;

    /* Private. */
    struct spot *spots;
    size_t spot_count;
};

/* Null, or why the reply cannot be passed on. Where captures overlap, the later one counts. */
MUST_CHECK const char *minting_reply_read(struct minting_reply *reply, const struct policy *policy,
                                          capture_set captures);
/* Changes the fields in place, and adds the new body. */
void minting_reply_write(struct minting_reply *reply, struct buffer *body);
void minting_reply_free(struct minting_reply *reply);

bool capture_reads_body(const struct capture *capture);
/* Whether a body that it cannot read has the name of one of its values. */
bool capture_is_named_in(const struct capture *capture, struct slice body);

/*
 * The seconds that are left until an expiry: a number of seconds, a Unix time in seconds or
 * milliseconds, or a time of RFC 3339. False if it is none of those.
 */
MUST_CHECK bool expiry_parse(struct slice text, int64_t now, uint64_t *seconds);
