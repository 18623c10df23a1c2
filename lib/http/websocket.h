/*
 * WebSocket (RFC 6455): the handshake's proof that a server understood the request, and the frames
 * that either side sends when no extension is in use. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/message.h"

/* Of Sec-WebSocket-Accept. */
#define WEBSOCKET_ACCEPT_SIZE 29

/* The value that a valid 101 must have; empty if the request has no single key. */
void websocket_expect(const struct http_head *request, char accept[WEBSOCKET_ACCEPT_SIZE]);
MUST_CHECK bool websocket_is_accepted(const struct http_head *reply,
                                      const char accept[WEBSOCKET_ACCEPT_SIZE]);

#define WEBSOCKET_CONTROL_LIMIT 125
#define WEBSOCKET_MASK_SIZE 4
/* The status code with which a close frame's payload begins, if it has one. */
#define WEBSOCKET_CODE_SIZE 2

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8,
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

struct websocket_frame {
    enum websocket_opcode opcode;
    bool is_final;
    uint64_t length; /* below 2^62, so that a caller may add to it */
};

/* {0} awaits a server's frame. It owns no memory. */
struct websocket_parser {
    bool is_masked; /* set this for a client's frames */
    char mask[WEBSOCKET_MASK_SIZE];
    struct websocket_frame frame; /* the latest */
    uint64_t remaining;           /* of its payload */
    bool in_message;
    size_t gathered; /* of a header, or of a control frame's payload */
    char bytes[WEBSOCKET_CONTROL_LIMIT];
};

struct websocket_event {
    enum {
        WEBSOCKET_MORE,    /* the input is used up */
        WEBSOCKET_HEADER,  /* of a data frame */
        WEBSOCKET_PAYLOAD, /* the next piece of that frame */
        WEBSOCKET_CONTROL, /* a whole control frame */
        WEBSOCKET_ERROR,   /* the parser must not be used again */
    } kind;
    struct slice payload; /* as it was sent; lasts until the next call */
    uint64_t offset;      /* of that, in its frame's payload */
    bool ends_message;
    const char *fault;
};

/* Moves the next event's bytes out of `input`. The event is about `parser->frame`. */
struct websocket_event websocket_parse(struct websocket_parser *parser, struct slice *input);
/* For a piece of the latest frame's payload, which begins at `offset`. `plain` is as long. */
void websocket_unmask(const struct websocket_parser *parser, struct slice piece, uint64_t offset,
                      char *plain);
bool websocket_is_between_frames(const struct websocket_parser *parser);

void websocket_write_header(struct buffer *output, struct websocket_frame frame);
