/* The answers "for this run": which later approval requests each of them covers. No I/O. */
#pragma once

#include "ipc/approval_request.h"
#include "lib/base/list.h"

/* {0} has none. */
struct grants {
    struct list each;
};

/* The id of the answer that covers this approval request, or null. */
const char *grants_find(const struct grants *grants, const struct approval_request *request,
                        bool from_broker);

/* Whether this request may be approved for the whole run, and there is room to remember it. */
MUST_CHECK bool grants_admit(const struct grants *grants, const struct approval_request *request,
                             struct error *error);
void grants_add(struct grants *grants, const struct approval_request *request, bool from_broker,
                const char id[APPROVAL_ID_LENGTH + 1]);

void grants_free(struct grants *grants);
