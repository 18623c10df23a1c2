/* What `keyhole allow` does for the requests that wait under `unknown: ask`. */
#pragma once

#include "lib/base/words.h"
#include "supervisor/approvals.h"

/* Approves, once each, those that these allow rules cover. One that an ask rule holds stays. */
void release_allowed(struct approvals *approvals, const struct words *rules,
                     const struct audit_actor *by);
