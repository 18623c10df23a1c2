/*
 * The process that stands between the command and the host's folders. It mounts the overlays
 * (plan.h), keeps them in step with the host (sync.h), and finishes the run (finish.h).
 *
 * It has a session of its own and outlives a `keyhole run` that is killed, so that the command's
 * work still arrives. If it is killed too, the next keyhole command in that folder takes over.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

struct workspace_options {
    const struct view *view;
    const char *state_folder;
    const uint8_t *seed;
    struct slice bindings;
    const struct words *hide;
    const struct words *reveal;
    const struct words *own_files; /* keyhole's, which are held if a writable folder has them */
    const char *review;            /* the held set, under --review; else null */
};

struct workspace;

/* Does not wait. Call it while the process has one thread. */
MUST_CHECK struct workspace *workspace_start(const struct workspace_options *options,
                                             struct error *error);
/* Waits for the overlays, and puts them in the view in place of the host's folders. */
MUST_CHECK bool workspace_fill_view(struct workspace *workspace, struct view *view,
                                    struct error *error);
/*
 * Call it once the sandbox has ended. Waits until the host has the run's work, and frees the
 * workspace. Takes null. False if the work could not be saved, which the user has then been told.
 */
MUST_CHECK bool workspace_finish(struct workspace *workspace);

/*
 * Gives this process, which has one thread, a user namespace of its own. There it can read and
 * write all of the user's files, whatever modes the command gave them, and no others.
 */
MUST_CHECK bool workspace_take_rights(struct error *error);
