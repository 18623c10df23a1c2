/*
 * The frames between proxy and broker. No I/O. A frame is a 32-bit length of all that follows, an
 * 8-bit type, a 64-bit exchange number and the payload; numbers are big-endian. Both ends are
 * always of the same build, so the format needs no version.
 *
 * No frame asks for a secret, and none names an address.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/end.h"

#define FRAME_LIMIT ((size_t)320 * 1024)
#define FRAME_DATA_LIMIT ((size_t)288 * 1024) /* of a DATA frame that we send: one read fits */

enum frame_type {
    FRAME_OPEN,   /* proxy to broker: `opening` */
    FRAME_HEAD,   /* `head` */
    FRAME_DATA,   /* `bytes` */
    FRAME_FINISH, /* `head.fields` are the trailers */
    FRAME_CREDIT, /* `credit` more bytes of HEAD frames and DATA payloads may be sent */
    FRAME_CLOSE,  /* `failure` */
    FRAME_SENT,   /* broker to proxy, with no payload: the request has left for the origin */
    FRAME_TYPE_COUNT,
};

/* Whom an exchange is for. The request's host and port travel in its head. */
struct opening {
    struct slice sandbox;
    struct slice policy;
    uint32_t generation;
    bool secure;         /* https, not http */
    struct slice ticket; /* may be empty. With one, the broker ignores the two names */
    struct slice client; /* its address, for the log alone; may be empty */
};

struct frame {
    enum frame_type type;
    uint64_t exchange;
    size_t size; /* set by decoding: of the whole frame */
    union {
        struct opening opening;
        struct http_head head;
        struct slice bytes;
        uint32_t credit;
        struct failure failure;
    };
};

enum frame_result {
    FRAME_INCOMPLETE,
    FRAME_COMPLETE,
    FRAME_INVALID,
};

/* Returns the frame's size. */
size_t frame_encode(const struct frame *frame, struct buffer *output);

/*
 * Reads the frame at the start of `input`. Its text points into the input, and its fields into
 * `fields`. This checks the frame's shape; whether a head is valid HTTP is the caller's question.
 */
enum frame_result frame_decode(struct slice input, struct http_field fields[HTTP_FIELD_LIMIT],
                               struct frame *frame);

/*
 * All of a DATA frame but its `length` bytes, which follow, so that they need no copy. Decoding
 * gives the size of that much, or 0 if the input does not begin with a valid one.
 */
void frame_encode_data_start(uint64_t exchange, size_t length, struct buffer *output);
size_t frame_decode_data_start(struct slice input, uint64_t *exchange, size_t *length);
