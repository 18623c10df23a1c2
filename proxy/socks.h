/* A SOCKS5 server's messages (RFC 1928 and 1929), for CONNECT only. No I/O. */
#pragma once

#include "lib/url/destination.h"

#define SOCKS_VERSION 5

enum socks_result {
    SOCKS_INCOMPLETE,
    SOCKS_COMPLETE, /* the message has been consumed */
    SOCKS_REFUSED,  /* `output` tells the client so */
};

/* Adds the choice of method to `output`: a password, or else no authentication. */
enum socks_result socks_read_greeting(struct buffer *input, struct buffer *output,
                                      bool needs_password);

/* The password lasts until `input` is next added to. A complete message awaits a verdict. */
enum socks_result socks_read_password(struct buffer *input, struct buffer *output,
                                      struct slice *password);
void socks_write_verdict(struct buffer *output, bool is_accepted);

/* The scheme is HTTPS until the caller knows better. A complete request awaits a reply. */
enum socks_result socks_read_request(struct buffer *input, struct buffer *output,
                                     struct destination *destination);

/* REFUSAL_NONE grants the request. */
void socks_write_reply(struct buffer *output, enum refusal refusal);
