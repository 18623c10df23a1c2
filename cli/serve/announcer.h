/* Tells whoever reads serve's output that a request waits for approval. */
#pragma once

#include "supervisor/approvals.h"

/* {0} until it is started. It must outlive the queue. */
struct announcer {
    struct approvals_watch watch;
    uint64_t quiet_until;
};

void announcer_start(struct announcer *announcer, struct approvals *approvals);
