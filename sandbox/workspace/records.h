/*
 * What a run knows about each path that has changed, in its folder's journal so that another
 * process can finish the run. A signature stands for a file's status, and changes when it does.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "sandbox/workspace/plan.h"

/* Signatures that no file has. */
enum {
    SIGNATURE_INHERITED, /* the upper layer has nothing to say, so the view shows those below */
    SIGNATURE_ABSENT,
};

/* These bits are stored. */
enum record_flag {
    RECORD_AGREED = 1 << 0, /* at some time, the host and the view were in step */
    RECORD_MASKED = 1 << 1,
    RECORD_HIDDEN = 1 << 2,
    RECORD_HELD = 1 << 3,  /* the base layer has an earlier run's held change */
    RECORD_CLASH = 1 << 4, /* the host and the command both changed it */
};

struct record {
    const char *path;
    uint8_t flags;
    uint64_t host; /* these two are the signatures when they were last in step */
    uint64_t view;

    /* Not stored. */
    uint64_t host_inode; /* these two from when a file was last copied, either way */
    uint64_t upper_inode;
    unsigned events;          /* sync.h's, that have yet to be handled */
    bool is_replaced_on_host; /* a folder has come or gone there, whoever did it */
    struct link queued;
    uint64_t due;        /* these two in milliseconds */
    uint64_t rest_until; /* a large file that keeps changing is not copied all the time */
};

struct records {
    int journal;
    struct record **items;
    size_t count;
    struct table by_path;
    struct table unlinked; /* by inode: the host's files that keyhole has taken one name from */
    struct arena arena;
};

/* Whether or not this succeeds, close `records`. */
MUST_CHECK bool records_open(const struct plan *plan, struct records *records, struct error *error);
void records_close(struct records *records);
/* Makes an empty one if there is none. */
struct record *records_get(struct records *records, const char *path);
MUST_CHECK bool records_save(struct records *records, const struct record *record,
                             struct error *error);
MUST_CHECK bool records_flag(struct records *records, const char *path, enum record_flag flag,
                             struct error *error);
