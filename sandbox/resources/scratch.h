/*
 * The sandbox's folders in memory, such as /tmp and /dev/shm. All are folders of one tmpfs, so that
 * one size and one number of files bound them together. bubblewrap's own --tmpfs cannot bound the
 * number of files, each of which takes kernel memory.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/words.h"
#include "sandbox/files/view.h"

struct scratch {
    char *path; /* an empty folder on the host; the tmpfs is there only for bubblewrap */
    uint64_t size;
    int descriptor; /* of the tmpfs, after scratch_watch(); else -1 */
};

/* `memory` is the command's limit, or 0. Whether or not this succeeds, free `scratch`. */
MUST_CHECK bool scratch_prepare(struct scratch *scratch, const char *state_folder, uint64_t memory,
                                struct error *error);
/* Adds bubblewrap's arguments that show the folder for the view's entry of that index. */
void scratch_add_mount(const struct scratch *scratch, size_t index, const char *target,
                       struct words *command);
/* In the process that becomes bubblewrap, inside its user namespace. */
MUST_CHECK bool scratch_mount(const struct scratch *scratch, const struct view *view,
                              struct error *error);
/* Keeps the tmpfs that `process` has mounted, so that it can be measured after the run. */
void scratch_watch(struct scratch *scratch, pid_t process);
/* Reports it if it is full. */
void scratch_report(const struct scratch *scratch);
void scratch_free(struct scratch *scratch);
