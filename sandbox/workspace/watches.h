/* Tells which paths have changed, on the host or in the view, by inotify(7). */
#pragma once

#include "lib/base/table.h"

enum event {
    EVENT_VIEW = 1 << 0,
    EVENT_HOST = 1 << 1,
    EVENT_WRITTEN = 1 << 2, /* the host has finished writing a file, or (re)moved a folder */
    EVENT_DEEP = 1 << 3,    /* a folder has come or gone, with all that it holds */
    EVENT_BELOW = 1 << 4,   /* not from inotify: a folder above it may have been replaced */
    EVENT_MODE = 1 << 5,    /* the host has changed a mode, or another attribute */
};

struct watches {
    int descriptor;
    struct table by_number;
    int last_number; /* they count up from 1 */
    size_t host_count;
    size_t host_limit; /* so that some are left for the command's writes, and for other programs */
    bool lacks_host;   /* these two say that some folder could not be watched */
    bool lacks_view;
    bool has_overflowed; /* events were lost; the reader clears this */
};

typedef void event_reader(void *context, const char *path, unsigned events);

/* If inotify cannot be had, every folder counts as one that could not be watched. */
void watches_open(struct watches *watches);
/* `side` is EVENT_VIEW or EVENT_HOST. True if the folder was not watched under this path before. */
bool watches_add(struct watches *watches, int root, const char *path, enum event side);
/* Does not wait. */
void watches_read(struct watches *watches, event_reader *read, void *context);
/* Lets the kernel free the watches in the background. Our exit would otherwise wait for that. */
void watches_stop(const struct watches *watches);
