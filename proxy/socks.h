/* A SOCKS5 server's messages (RFC 1928): no authentication, and CONNECT only. No I/O. */
#pragma once

#include "config/destination.h"

#define SOCKS_VERSION 5

enum socks_result {
    SOCKS_INCOMPLETE,
    SOCKS_COMPLETE, /* the message has been consumed */
    SOCKS_REFUSED,  /* `output` tells the client so */
};

/* Adds the choice of method to `output`. */
enum socks_result socks_read_greeting(struct buffer *input, struct buffer *output);

/* The scheme is HTTPS until the caller knows better. A complete request awaits a reply. */
enum socks_result socks_read_request(struct buffer *input, struct buffer *output,
                                     struct destination *destination);

/* REFUSAL_NONE grants the request. */
void socks_write_reply(struct buffer *output, enum refusal refusal);
