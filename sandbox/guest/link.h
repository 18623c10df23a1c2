/* What the two ends of the link do alike: they join ports of the two loopbacks. */
#pragma once

#include "sandbox/guest/mux.h"

enum {
    LINK_OWNER_WAITS = 2,
};

struct link_end {
    struct mux mux;
    uint32_t last_id; /* of the streams that this end opened: even on one, and odd on the other */
    /* The first LINK_OWNER_WAITS start at -1, for the owner to set. The others are listeners. */
    struct pollfd *waits;
    size_t wait_count;
};

struct link_end link_end_of(struct mux mux, bool is_guest);
/* Sends a FRAME_SESSION or FRAME_DIAL, for a new stream that takes the socket. */
void link_open(struct link_end *end, enum frame_kind kind, uint32_t value, int socket);
/* Connections to this port of our loopback go to the other's from now on, unless it is in use. */
void link_listen(struct link_end *end, uint16_t port);
/* Answers a FRAME_DIAL. False if it is malformed. */
bool link_dial(struct link_end *end, const struct frame *frame);
/* Whether the other end has yet to finish sending on some connection to a port. */
bool link_awaits_data(const struct link_end *end);
/* As mux_turn(). */
bool link_turn(struct link_end *end, int timeout);
