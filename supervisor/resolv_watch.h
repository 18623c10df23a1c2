/* Passes on changes to /etc/resolv.conf. It uses inotify, so an idle instance stays asleep. */
#pragma once

#include "supervisor/child.h"

/* {0} is stopped. It lives in its owner. */
struct resolv_watch {
    void (*changed)(struct resolv_watch *watch);
    int inotify; /* or -1 */
    struct watch events;
    struct timer timer;
    struct buffer text;
    int file; /* holds `text`; or -1 */
};

void resolv_watch_start(struct resolv_watch *watch, struct loop *loop,
                        void (*changed)(struct resolv_watch *watch));
/* To a child process that is ready. Does nothing if the watch is stopped. */
void resolv_watch_tell(const struct resolv_watch *watch, struct child *process);
void resolv_watch_stop(struct resolv_watch *watch);
