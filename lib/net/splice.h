/*
 * Moves bytes both ways between two sockets with splice(2), so that they never enter this process.
 * The end of one direction is passed on as a half-close, and a reset as a reset. A direction has a
 * pipe only while bytes are on their way, so an idle tunnel costs two descriptors and no buffer.
 * If a socket has an outer TLS, bytes are copied instead, one record at a time.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/refusal.h"
#include "lib/net/loop.h"
#include "lib/net/outer_tls.h"

/* One of the two sockets, and what is on its way to it. */
struct splice_side {
    /* Set by the owner before the start. */
    int descriptor;        /* non-blocking */
    SSL *outer_tls;        /* or null */
    struct buffer opening; /* goes to this socket before anything from the other */
    uint64_t *delivered;   /* counts what is spliced to this socket */

    /* Private. */
    struct splice *splice;
    struct watch source_readable;
    struct watch writable;
    int pipe[2];
    size_t piped;
    bool source_has_ended;
    bool shut_down;
};

struct splice {
    struct splice_side client;
    struct splice_side origin;
    uint32_t timeout; /* milliseconds of silence in both directions */
    /* Called once. The owner then calls splice_stop(), and frees nothing until the turn's end. */
    void (*ended)(struct splice *splice, enum refusal refusal);
    /* Asked before bytes from the client go on. If it says no, it has stopped the splice. */
    bool (*permit)(struct splice *splice, size_t count);

    struct timer silence; /* private */
};

/* Takes the descriptors, envelopes and buffers. Never calls back before it returns. */
void splice_start(struct splice *splice, struct loop *loop);
/* Closes both sockets: with a reset, unless both directions have ended. */
void splice_stop(struct splice *splice);
