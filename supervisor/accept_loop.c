#include "supervisor/accept_loop.h"

#include <errno.h>

#include "lib/net/socket.h"

enum {
    SHORTAGE_PAUSE = 100, /* milliseconds */
};

static void on_acceptable(struct watch *watch)
{
    struct reception *reception = CONTAINER_OF(watch, struct reception, acceptable);
    int connection = accept4(watch_descriptor(watch), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        reception->accepted(reception, connection);
    } else if (socket_error_is_shortage(errno)) {
        /* The listener stays readable, so the loop would spin. */
        watch_stop(watch);
        timer_set(&reception->pause, SHORTAGE_PAUSE);
    }
}

static void on_pause_over(struct timer *timer)
{
    watch_start(&CONTAINER_OF(timer, struct reception, pause)->acceptable);
}

void reception_start(struct reception *reception, struct loop *loop, int listener,
                     void (*accepted)(struct reception *reception, int connection))
{
    reception->accepted = accepted;
    timer_init(&reception->pause, loop, on_pause_over);
    watch_init(&reception->acceptable, loop, listener, WATCH_READ, on_acceptable);
    watch_start(&reception->acceptable);
}

void reception_stop(struct reception *reception)
{
    watch_stop(&reception->acceptable);
    timer_cancel(&reception->pause);
}
