/*
 * Puts logins into the store and takes them out, under the lock that a refresh holds. The saver is
 * a fork with a socket from the broker, so the supervisor never has the tokens.
 */
#pragma once

#include "lib/base/forked.h"

struct saver {
    struct forked process;
    int socket; /* for the broker: see broker/capture/export.h */
};

/* Makes the store if there is none, and may ask for its passphrase. */
MUST_CHECK bool saver_start(struct saver *saver, const char *state, const char *name,
                            struct error *error);
/* Once the broker has gone. False unless a login was stored. */
MUST_CHECK bool saver_finish(struct saver *saver, struct error *error);

MUST_CHECK bool login_remove(const char *state, const char *name, struct error *error);
