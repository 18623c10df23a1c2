/*
 * Keeps the host's folders and the command's view of them in step.
 *
 * The command never writes to the host. What it writes lands in the upper layer, and is published:
 * copied to the host, after the checkpoint has got what was there. That is where a change is held
 * instead, if the rules say so. What the host writes is brought in through the view, since
 * overlayfs does not notice changes to the layers below by itself.
 *
 * For each path, a record has the signatures of both sides from when they last agreed:
 *
 *     only the view has changed     publish it, or hold it
 *     only the host has changed     bring it in
 *     both have                     a clash: each side keeps its own, and the command's is held
 */
#pragma once

#include "sandbox/workspace/changes.h"
#include "sandbox/workspace/records.h"
#include "sandbox/workspace/watches.h"

/* Set the fields down to `notes`, and `view` to -1. */
struct sync {
    struct plan *plan;
    struct records records;
    struct changes checkpoint;
    struct words *notes;
    bool is_recovering; /* nobody has been watching the host */

    /* While the command runs. */
    int view;
    struct watches *watches;
    struct list queues[3]; /* of records; see live.c */
    bool is_fresh;         /* the view's caches were dropped since the host last changed a folder */
    bool is_masking;       /* within sync_mask_next() */

    /* Once it has ended: this gets what is held. */
    struct changes *leftovers;
    bool is_incomplete; /* something could be neither published nor held */
};

/* Keeps both in step until the descriptor becomes readable. */
void sync_live(struct sync *sync, int until);
/* Publishes what is left, and puts the rest in `leftovers`. */
void sync_finish(struct sync *sync, struct changes *leftovers);

/* For the files of the sync. */

struct look {
    struct record *record;
    unsigned events;
    struct stat host;
    struct stat upper;
    uint64_t view; /* its signature */
    bool is_host_changed;
};

void sync_path(struct sync *sync, const char *path, unsigned events);
void sync_paths(struct sync *sync, struct words *paths, unsigned events);
void sync_bring_in(struct sync *sync, const struct look *look);
/* Has the kernel forget what it remembers of the layers below, so that it looks at them anew. */
void sync_refresh(struct sync *sync);
/* Looks again in a while at a folder that the host has replaced, with the caches dropped. */
void sync_retry(struct sync *sync, struct record *record);
/* Queues what inotify has to say. */
void sync_take_events(struct sync *sync);
/* Handles a key file among those, which cannot wait until a large folder has been copied. */
void sync_mask_next(struct sync *sync);
/* Marks and queues what the host has in a folder, as if inotify had reported each file. */
void sync_queue_children(struct sync *sync, const char *path);

bool sync_is_host_changed(const struct sync *sync, const struct look *look);
/* By a folder at or above it. The files of one that is moved in keep their times. */
bool sync_is_replaced(const struct sync *sync, const char *path);
/* A guess for when the host's events are lost. */
bool sync_seems_moved(const struct sync *sync, const struct stat *folder);
uint64_t host_signature(const struct stat *status);
uint64_t upper_signature(const struct stat *status);
/*
 * A file can change twice within one tick of the clock, and keep its signature. So between taking
 * its status and reading it, wait for the tick in which it last changed to end.
 */
void await_next_tick(struct timespec changed);
/* Whether a file that was just written, or removed, still is as it was meant to be. */
bool is_copy_of(const struct stat *copy, const struct stat *original);
void sync_agree(struct sync *sync, struct record *record, uint64_t host, uint64_t view);
/* Call before changing what it holds, so that its new times are not taken for the host's work. */
void sync_know_folder(struct sync *sync, const char *path);
/* Likewise before removing a file, which sets the time of change of its other names. */
void sync_know_links(struct sync *sync, const struct stat *old);
/* Not if that would change another name of the copy, or fill holes. */
bool may_write_in_place(const struct stat *original, const struct stat *copy);
