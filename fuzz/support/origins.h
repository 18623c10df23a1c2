/*
 * Stands in for upstream_open(). Nothing is resolved or dialled: each request goes through the real
 * HTTP/1.1 client to a socket pair, whose far end keeps what arrives and answers from a script.
 *
 * A script is replies, parted by SCRIPT_SEPARATOR; once they are used up, origins echo. In a reply,
 * $R is the request so far, $K the keys in it, and $A the value for Sec-WebSocket-Accept.
 */
#pragma once

#include "fuzz/support/canary.h"
#include "fuzz/support/pieces.h"
#include "lib/http/http1_parser.h"
#include "lib/http/websocket.h"
#include "lib/net/pool.h"
#include "lib/net/stream.h"

#define SCRIPT_SEPARATOR SLICE("~~~")
/* A piece costs a turn of the loop, so after this many in one direction nothing more is cut. */
#define PIECE_BUDGET 256

/* One connection, and so one request. */
struct origin {
    struct link link; /* in `all` */
    struct destination destination;
    struct buffer received;

    /* Private. */
    struct stream *stream; /* null once closed */
    struct http1_parser parser;
    size_t parsed;
    char accept[WEBSOCKET_ACCEPT_SIZE];
    bool has_head;
    bool has_request;
    bool is_switching;
    bool is_replying;
    struct buffer reply;
    struct pieces unsent;
};

struct origins {
    struct loop *loop;
    const struct canaries *canaries;
    struct slice script;
    enum cutting cutting;
    bool answer_early; /* after the head */
    bool stay_open;    /* after the reply */

    struct list all;
    size_t open_sockets;

    /* Private. */
    struct pool pool;
    size_t pieces_sent;
    size_t bytes_echoed;
};

/* Until origins_end(), requests come here. */
void origins_begin(struct origins *origins);
/* Lets each origin read, and send one piece. False if none had anything to do. */
bool origins_step(void);
void origins_end(void);

/* Moves the next part out of a script. */
struct slice script_next(struct slice *script);
