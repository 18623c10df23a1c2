/* The answers "for this run": which later questions each of them covers. No I/O. */
#pragma once

#include "ipc/approval_request.h"
#include "lib/base/list.h"

/* {0} has none. */
struct grants {
    struct list each;
};

/* The id of the answer that covers this question, or null. */
const char *grants_find(const struct grants *grants, const struct question *question,
                        bool from_broker);

/* Whether an answer to this question may stand for others, and there is room for it. */
MUST_CHECK bool grants_admit(const struct grants *grants, const struct question *question,
                             struct error *error);
void grants_add(struct grants *grants, const struct question *question, bool from_broker,
                const char id[APPROVAL_ID_LENGTH + 1]);

void grants_free(struct grants *grants);
