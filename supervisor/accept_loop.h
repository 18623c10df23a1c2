/* Accepts the connections of a listening socket, and pauses while descriptors or memory are short.
 */
#pragma once

#include "lib/net/loop.h"

/* It lives in its owner. The listener stays the owner's. */
struct reception {
    struct watch acceptable;
    struct timer pause;
    /* Takes the connection, which does not block and is close-on-exec. */
    void (*accepted)(struct reception *reception, int connection);
};

void reception_start(struct reception *reception, struct loop *loop, int listener,
                     void (*accepted)(struct reception *reception, int connection));
/* Takes {0}. */
void reception_stop(struct reception *reception);
