/* Makes the pending changes of a set on the host, or takes them back. */
#pragma once

#include "sandbox/workspace/changes.h"
#include "sandbox/workspace/keys/mask.h"

struct application {
    struct changes *changes;
    /*
     * Gets what is done. It is null when `changes` is itself a checkpoint, which then keeps what is
     * overwritten, so that the step can be taken back in its turn.
     */
    struct changes *checkpoint;
    int host;
    const struct masker *masker;
    bool is_backwards;
    bool is_forced; /* overwrite a file that matches neither side, unless it may hold keys */
    struct words *notes;
};

/* Gives each pending change its outcome. It may read keys, so call it in a short-lived process. */
void apply_changes(const struct application *application);

/* Gives a key file the contents that the command sees. False if it sees none. */
MUST_CHECK bool content_mask(const struct masker *masker, const char *path, struct content *content,
                             struct error *error);
