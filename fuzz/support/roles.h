/*
 * A proxy and a broker in this process, with one worker each, on one loop and joined by the real
 * wire. It stands in for the supervisor, and is all that a target knows of how roles are set up.
 */
#pragma once

#include "proxy/http1_server.h"

/* What has been seen since roles_begin(). */
struct roles_log {
    size_t exchanges;      /* that the proxy began */
    struct buffer records; /* of both roles, each as a string of reader.h */
};

/* Once for the process. */
struct loop *roles_start(const char *policy_text);

/* Gives the broker a value for each secret, in the policy's order. */
void roles_begin(const struct slice *keys, struct roles_log *log);
/* Takes a client's socket. */
struct stream *roles_accept(int descriptor);
void roles_serve(struct http1_server *server, struct stream *stream, struct route *route);
/* Whether no client, exchange or held body is left, and every record has arrived. */
bool roles_are_idle(void);
/* Completes the log, and takes the keys away again. */
void roles_end(void);

/* Runs one turn of the loop, and does not wait. */
void roles_turn(void);
