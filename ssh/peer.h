/*
 * One SSH connection, to the client or to an origin, and its channels: libssh on our event loop.
 *
 * Almost any call into libssh may read the socket and run callbacks. So callbacks only take notes,
 * and every call is made from the owner's one function, which polls each peer,
 * does what it can, and then has each peer wait.
 */
#pragma once

#include <libssh/callbacks.h>

#include "lib/base/buffer.h"
#include "lib/net/loop.h"

enum {
    DATA,
    ERRORS,
    STREAM_COUNT
}; /* a channel's streams, numbered as libssh does */

struct peer {
    ssh_session session; /* null once it is closed */
    ssh_event event;
    struct timer *wake; /* the owner's */
    struct watch readable;
    struct watch writable;
    struct list channels;
    struct ssh_counter_struct traffic;
    uint64_t seen; /* of the packets that came in: those before the owner's last look */
};

struct channel {
    struct link link;
    struct peer *peer; /* these two are null unless it is open */
    ssh_channel handle;
    struct ssh_channel_callbacks_struct callbacks; /* the owner may add to them */
    uint32_t unread[STREAM_COUNT];                 /* what libssh holds */
    struct buffer input[STREAM_COUNT];
    struct buffer output[STREAM_COUNT];
    bool has_eof; /* these two are what the peer has sent */
    bool has_close;
    bool wants_eof; /* to be sent after `output` */
    bool sent_eof;
};

/* Has the owner's function run in the next turn. A task could keep the loop from ever turning. */
static inline void wake_up(struct timer *wake)
{
    if (!wake->deadline)
        timer_set(wake, 0);
}

/* Makes a session that does not block. The caller gives it the socket. */
void peer_open(struct peer *peer, struct loop *loop, int socket, struct timer *wake);
/* Call this when the key exchange is done. Until then, repeating that call does the polling. */
void peer_establish(struct peer *peer);
void peer_poll(struct peer *peer);
bool peer_is_lost(const struct peer *peer);
/* Whether it has sent more than its windows allow. It is then not read until that is taken. */
bool peer_is_overfull(const struct peer *peer);
void peer_wait(struct peer *peer);
/* Closes the socket and the channels. Their input stays. */
void peer_close(struct peer *peer);

void channel_open(struct channel *channel, struct peer *peer);
/* Fills `input` if it is empty. Only this lets the peer send more. */
void channel_read(struct channel *channel);
/* Sends as much of `output` as the peer has room for. Gives the number of bytes that are left. */
size_t channel_write(struct channel *channel);
/* Each does nothing the second time. The first keeps the input. */
void channel_close(struct channel *channel);
void channel_free(struct channel *channel);
