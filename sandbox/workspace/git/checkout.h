/*
 * What the host's git says about the working folder, for the github-write preset. A command's
 * changes to a remote are held, so it cannot choose the origin for a later run.
 */
#pragma once

#include "lib/base/buffer.h"

/* {0} has not been read. */
struct checkout {
    bool is_read;
    struct buffer origin; /* OWNER/REPO; empty unless it is on GitHub */
    struct buffer
        ref; /* of a branch that the user checked out, unless it seems to be the default */
};

/* Reads it once. What cannot be found out stays empty. */
void checkout_read(struct checkout *checkout);
void checkout_free(struct checkout *checkout);
