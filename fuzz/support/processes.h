/*
 * A proxy and a broker in this process, with one worker each, on one loop and joined by the real
 * wire. It stands in for the supervisor, and is all that a target knows of how child processes are
 * set up.
 */
#pragma once

#include "proxy/http1_server.h"

/* What has been seen since processes_begin(). */
struct processes_log {
    size_t exchanges;      /* that the proxy began */
    struct buffer records; /* of the proxy and the broker, each as a string of reader.h */
};

/* Once for the process. */
struct loop *processes_start(const char *policy_text);

/* Gives the broker a value for each secret, in the policy's order. */
void processes_begin(const struct slice *keys, struct processes_log *log);
/* Takes a client's socket. */
struct stream *processes_accept(int descriptor);
void processes_serve(struct http1_server *server, struct stream *stream, struct route *route);
/* Whether no client, exchange or held body is left, and every record has arrived. */
bool processes_are_idle(void);
/* Completes the log, and takes the keys away again. */
void processes_end(void);

/* Runs one turn of the loop, and does not wait. */
void processes_turn(void);
