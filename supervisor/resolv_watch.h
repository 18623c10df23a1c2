/* Passes on changes to /etc/resolv.conf. It uses inotify, so an idle instance stays asleep. */
#pragma once

#include "supervisor/child.h"

/* {0} is stopped. It lives in its owner. */
struct resolv_watch {
    struct child *connector;
    int inotify;     /* or -1 */
    int last_number; /* of its watches, which count up from 1 */
    struct watch events;
    struct timer timer;
    struct buffer text;
    int file; /* holds `text`; or -1 */
};

void resolv_watch_start(struct resolv_watch *watch, struct loop *loop, struct child *connector);
/* Sends the file, if the watch is started and the connector is ready. */
void resolv_watch_tell(const struct resolv_watch *watch);
void resolv_watch_stop(struct resolv_watch *watch);
/* Call it a while after stopping: it sleeps until the kernel has freed the watches. */
void resolv_watch_close(struct resolv_watch *watch);
