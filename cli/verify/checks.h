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
/* The last is about a guest's kernel, so the namespace runner has one fewer. */
size_t checks_count(enum isolation isolation);
