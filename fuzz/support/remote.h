/* The far end of a socket pair, in a network namespace of its own, and a loop for the near end. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/loop.h"

enum remote_order {
    ORDER_OPEN = 'o', /* an exchange, if the near end is the one that opens them */
    ORDER_READ = 'l', /* until this, what the near end sends piles up */
    ORDER_HANG_UP = 'x',
};

struct remote {
    struct loop *loop;
    int near; /* for the code under test, which closes it */
    int far;
    struct buffer received;
};

struct remote remote_open(void);
/* Each of these runs the loop, and never waits. */
void remote_turn(struct remote *remote);
void remote_send(struct remote *remote, struct slice bytes);
void remote_read(struct remote *remote);
void remote_hang_up(struct remote *remote);
void remote_free(struct remote *remote);
