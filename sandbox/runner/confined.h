/*
 * Runs a program of the system's, such as git or diff, on what the command wrote. Under bubblewrap
 * it has the system's programs, the folders that it is given, and no network.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"

struct program_call {
    const struct words *arguments; /* the first is an absolute path */
    const struct words *environment;
    /* bubblewrap's flags for what else it sees. Null runs it unconfined, for the host's own data.
     */
    const struct words *mounts;
    int descriptors[3]; /* its 0, 1 and 3; -1 for none */
};

/*
 * Waits for it, for ten minutes at most, and gives its exit status or -1. Unless that is 0, `error`
 * has the last line of its standard error.
 */
int program_run(const struct program_call *call, struct error *error);
/* The same with text: `input` in place of descriptor 0, and `output`, unless null, in place of 1.
 */
int program_run_text(struct program_call call, struct slice input, struct buffer *output,
                     struct error *error);
