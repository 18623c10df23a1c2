/*
 * The command and its environment, as the shim gets them: in a file in memory, so that no value
 * shows among bubblewrap's arguments and no variable (LD_PRELOAD, say) acts on it or on the shim.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"
#include "policy/policy.h"

struct launch {
    struct words command;
    struct words environment;
    /* See runner.h. These count only in the run's own launch. */
    enum isolation isolation;
    bool emulates;
    struct words settings;
    struct words ports; /* of the guest's loopback, which are to lead to the sandbox's */
};

void launch_encode(const struct launch *launch, struct buffer *bytes);

/* A descriptor, or -1. */
MUST_CHECK int launch_write(const struct launch *launch, struct error *error);
/* Whether or not this succeeds, free `launch`. */
MUST_CHECK bool launch_read(int descriptor, struct launch *launch, struct error *error);
void launch_free(struct launch *launch);
