/*
 * Runs a program of the system's, such as git or diff, on what the command wrote. Under bubblewrap
 * it has the system's programs, the folders that it is given, and no network.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"

struct program_call {
    struct words arguments; /* the first is an absolute path */
    struct words environment;
    /* bubblewrap's flags for what else it sees. */
    struct words mounts;
    bool is_unconfined; /* only for data that the command never wrote */
    int descriptors[3]; /* its 0, 1 and 3; -1 for none */
};

/*
 * Waits for it, for ten minutes at most, and gives its exit status or -1. Unless that is 0, `error`
 * has the most telling line of its standard error. Frees the call's words.
 */
int program_run(struct program_call *call, struct error *error);
/* The same, with `input` as descriptor 0. What it prints is added to `output`, unless that is null.
 */
int program_run_text(struct program_call *call, struct slice input, struct buffer *output,
                     struct error *error);
