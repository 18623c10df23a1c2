/* The rows of `keyhole verify`. Each has a control, so that it cannot pass by trying nothing. */
#pragma once

#include "cli/verify/stage.h"

struct check {
    const char *name;
    const char *claim;
    /* On failure the message says what was seen. */
    bool (*holds)(struct stage *stage, struct error *error);
};

/* To be run in this order. */
extern const struct check checks[];
extern const size_t check_count;
