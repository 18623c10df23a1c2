/*
 * Byte ranges (RFC 9110 section 14). A secret may lie across the edge of a range, so the origin is
 * asked for a margin on each side, all of that is searched, and the margins are trimmed. No I/O.
 */
#pragma once

#include "lib/http/end.h"

enum range_kind {
    RANGE_NONE,
    RANGE_UNTOUCHED, /* in another unit, or with a method that does not download */
    RANGE_WIDENED,
    RANGE_FROM_START, /* asked for again, since a compressed body can be read only from there */
};

/* {0} is a request without a range. */
struct range {
    enum range_kind kind;
    uint64_t margin;
    /* What the client asked for: `first` up to `end`, or else the last `suffix` bytes. */
    uint64_t first;
    uint64_t end;
    uint64_t suffix;

    /* From the reply's head on. */
    bool is_trimmed;
    bool is_whole;    /* the origin sends all of the object */
    uint64_t fetched; /* the length of what the origin sends */
    uint64_t to_skip;
    uint64_t to_send;
};

/*
 * Adds the margins, unless the kind is RANGE_UNTOUCHED already. Several ranges, or one that cannot
 * be read, are dropped, as a server may.
 */
void range_widen(struct range *range, struct http_head *request, uint64_t margin,
                 struct arena *arena);
/* Changes a request that was widened into one for the whole object. */
void range_restart(struct range *range, struct http_head *request);
/* Makes the head of the origin's reply into that of the range that the client asked for. */
MUST_CHECK struct failure range_narrow(struct range *range, struct http_head *reply,
                                       struct arena *arena);
/* The client's part of the next bytes of the body. */
struct slice range_trim(struct range *range, struct slice data);
