/*
 * A connected socket with our own buffers, and TLS over them if asked. It reads at most once and
 * writes at most once per turn, large pieces and long turns aside, and holds no buffer while idle.
 *
 * The owner has one callback, which means "look again": input came or ended, the backlog drained,
 * the timeout passed, or stream_wake() was called. The callback may close the stream.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/budget.h"
#include "lib/base/buffer.h"
#include "lib/net/loop.h"

enum stream_status {
    STREAM_OPEN,
    STREAM_ENDED,  /* the peer has said that no more will come */
    STREAM_BROKEN, /* a reset, a TLS error, or TLS that ended without close_notify */
};

enum stream_closing {
    STREAM_DROP,     /* now, with whatever is unsent */
    STREAM_FINISH,   /* send all, say that it is all, and drain so that the peer can read it */
    STREAM_TRUNCATE, /* the same, but without close_notify */
    STREAM_RESET,    /* for when a plain close would look like a complete message */
};

/* Something that lasts as long as a socket does. It lives in its owner. */
struct lease {
    void (*end)(struct lease *lease);
    struct charge unsent; /* the stream keeps this up to date, and resets the socket if it cannot */
};

struct stream {
    /* For the owner. */
    struct buffer input; /* consume from it; what is left stays for next time */
    enum stream_status status;
    const char *problem;     /* with STREAM_BROKEN: a fixed clause */
    unsigned long tls_error; /* with STREAM_BROKEN: from OpenSSL's queue; 0 if TLS did not fail */
    bool write_failed;       /* output is being thrown away; input may still come */
    bool timed_out;
    SSL *tls;
    SSL *outer_tls;      /* or null (outer_tls.h). Set it before use; the stream frees it */
    struct lease *lease; /* or null; ended when the socket is closed, unless it is taken away */
    size_t read_limit;   /* for one read, if less than usual; or 0 */

    /* Private. */
    struct loop *loop;
    int descriptor;
    void (*notify)(void *owner);
    void *owner;
    struct buffer output;
    struct buffer sealed;    /* TLS records to send */
    struct slice ciphertext; /* received, and on its way into OpenSSL */
    struct watch readable;
    struct watch writable;
    struct timer timer;
    struct task wake;
    struct task flush;
    struct task release;
    bool congested;
    bool closed;
    bool was_reset;
    bool shut_down;
    bool finishes_outer_tls;
    uint64_t linger_until;
    size_t *tally;
    size_t queued;
};

/* Takes a non-blocking socket. `tally`, if given, counts this stream until its socket is closed. */
struct stream *stream_new(struct loop *loop, int descriptor, size_t *tally);
/* Starts reading. A stream can be handed on by calling this again. */
void stream_own(struct stream *stream, void (*notify)(void *owner), void *owner);
/* The owner must forget the stream. Takes null. */
void stream_close(struct stream *stream, enum stream_closing how);
/*
 * Instead of closing a stream without TLS: gives up its socket, and moves what is unconsumed and
 * what is unsent into two empty buffers. The tally no longer counts it, and its outer TLS is the
 * caller's.
 */
int stream_detach(struct stream *stream, struct buffer *received, struct buffer *unsent,
                  SSL **outer_tls);

/* Takes `tls`, set to accept or to connect. Unconsumed input is the start of the handshake. */
void stream_start_tls(struct stream *stream, SSL *tls);
bool stream_tls_is_ready(const struct stream *stream);

/* Whatever is added to this buffer now is sent at the end of the turn. */
struct buffer *stream_output(struct stream *stream);
/* The same for a body's bytes. A large piece is not copied, but encrypted or sent at once. */
void stream_write(struct stream *stream, struct slice bytes);
size_t stream_backlog(const struct stream *stream);
/* For a peer that has closed: whether it read all that was written before it did. */
bool stream_was_read(const struct stream *stream);
/* Whether the backlog is long. Once this has said so, the owner is told when it has drained. */
bool stream_is_congested(struct stream *stream);
/* Says how much more the owner has waiting for this socket, so that the lease pays for it too. */
void stream_note_queued(struct stream *stream, size_t bytes);
/* Whether whoever pays for the lease is short of memory, so that nothing more should wait. */
bool stream_is_short_of_memory(const struct stream *stream);

void stream_pause(struct stream *stream, bool paused);
void stream_wake(struct stream *stream);
void stream_set_timeout(struct stream *stream, uint64_t milliseconds);

/* Asks the kernel whether the peer has sent or closed anything that we have not yet read. */
bool stream_is_quiet(const struct stream *stream);
