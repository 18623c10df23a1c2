/* Where the token helper finds a long-lived credential, and puts a rotated one. */
#pragma once

#include "lib/base/buffer.h"

/* A file; or else an entry of the store; or with neither, standard input. */
struct credential_source {
    const char *file;
    struct slice store_name;
    const char *state_folder;
};

/* Without a byte-order mark or final newlines. An empty one is an error. */
MUST_CHECK bool credential_source_read(const struct credential_source *source,
                                       struct buffer *credential, struct error *error);

/* Waits until no other keyhole is using the credential. Gives a descriptor to close, or -1. */
MUST_CHECK int credential_source_lock(const struct credential_source *source, struct error *error);

/* Before a refresh token is spent: saves `old` again, and in the store reserves room for the next.
 */
MUST_CHECK bool credential_source_rehearse(const struct credential_source *source, struct slice old,
                                           struct error *error);

/* Atomic and durable. If somebody has replaced `old`, or removed it from the store, that stands. */
MUST_CHECK bool credential_source_replace(const struct credential_source *source, struct slice old,
                                          struct slice credential, struct error *error);
