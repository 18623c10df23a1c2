#include "supervisor/accept_loop.h"

#include <errno.h>

#include "lib/net/socket.h"

enum {
    SHORTAGE_PAUSE = 100, /* milliseconds */
};

static void on_acceptable(struct watch *watch)
{
    struct accept_loop *accept_loop = CONTAINER_OF(watch, struct accept_loop, acceptable);
    int connection = accept4(watch_descriptor(watch), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        accept_loop->accepted(accept_loop, connection);
    } else if (socket_error_is_shortage(errno)) {
        /* The listener stays readable, so the loop would spin. */
        watch_stop(watch);
        timer_set(&accept_loop->pause, SHORTAGE_PAUSE);
    }
}

static void on_pause_over(struct timer *timer)
{
    watch_start(&CONTAINER_OF(timer, struct accept_loop, pause)->acceptable);
}

void accept_loop_start(struct accept_loop *accept_loop, struct loop *loop, int listener,
                       void (*accepted)(struct accept_loop *accept_loop, int connection))
{
    accept_loop->accepted = accepted;
    timer_init(&accept_loop->pause, loop, on_pause_over);
    watch_init(&accept_loop->acceptable, loop, listener, WATCH_READ, on_acceptable);
    watch_start(&accept_loop->acceptable);
}

void accept_loop_stop(struct accept_loop *accept_loop)
{
    watch_stop(&accept_loop->acceptable);
    timer_cancel(&accept_loop->pause);
}
