/* One message on a SOCK_SEQPACKET socket, with at most one descriptor. Every channel that carries
 * descriptors between our processes is built on these two calls. */
#pragma once

#include "lib/base/slice.h"

struct packet {
    struct slice bytes;
    int descriptor;       /* the receiver's to close, and close-on-exec; or -1 */
    bool lost_descriptor; /* one was sent, and this process had no room for it */
};

enum packet_result {
    PACKET_RECEIVED,
    PACKET_NOTHING, /* only when not waiting */
    PACKET_ENDED,   /* the peer has gone, or sent an empty or oversized packet */
};

/* `descriptor` is -1 or stays the caller's. On failure errno says why. */
MUST_CHECK bool packet_send(int socket, struct slice bytes, int descriptor);

/* The packet's bytes lie in `space`. */
enum packet_result packet_receive(int socket, bool wait, char *space, size_t size,
                                  struct packet *packet);
