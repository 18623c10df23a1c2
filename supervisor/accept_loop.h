/* Accepts connections, and pauses while descriptors or memory are short. */
#pragma once

#include "lib/net/loop.h"

/* It lives in its owner. The listener stays the owner's. */
struct accept_loop {
    struct watch acceptable;
    struct timer pause;
    /* Takes the connection, which does not block and is close-on-exec. */
    void (*accepted)(struct accept_loop *accept_loop, int connection);
};

void accept_loop_start(struct accept_loop *accept_loop, struct loop *loop, int listener,
                       void (*accepted)(struct accept_loop *accept_loop, int connection));
/* Takes {0}. */
void accept_loop_stop(struct accept_loop *accept_loop);
