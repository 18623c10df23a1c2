/*
 * Checks one direction of an exchange from a source that no parser of ours has framed: that its
 * parts come in order, and that its body is exactly as long as its head declared. Without this a
 * sender could slip a second, unjudged request into an HTTP/1.1 connection.
 */
#pragma once

#include "lib/http/end.h"

/* {0} awaits a head. */
struct http_sequence {
    enum {
        SEQUENCE_HEAD,
        SEQUENCE_BODY,
        SEQUENCE_DONE
    } awaiting;
    uint64_t remaining;
};

MUST_CHECK static inline bool http_sequence_head(struct http_sequence *sequence,
                                                 const struct http_head *head)
{
    if (sequence->awaiting != SEQUENCE_HEAD)
        return false;
    if (!http_is_interim(head))
        *sequence = (struct http_sequence){SEQUENCE_BODY, head->has_body ? head->length : 0};
    return true;
}

MUST_CHECK static inline bool http_sequence_data(struct http_sequence *sequence, size_t length)
{
    if (sequence->awaiting != SEQUENCE_BODY || length > sequence->remaining)
        return false;
    if (sequence->remaining != HTTP_LENGTH_UNKNOWN)
        sequence->remaining -= length;
    return true;
}

MUST_CHECK static inline bool http_sequence_finish(struct http_sequence *sequence)
{
    if (sequence->awaiting != SEQUENCE_BODY ||
        (sequence->remaining != 0 && sequence->remaining != HTTP_LENGTH_UNKNOWN))
        return false;
    sequence->awaiting = SEQUENCE_DONE;
    return true;
}
