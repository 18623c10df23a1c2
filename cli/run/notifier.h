/*
 * Tells the user that a request waits for approval, while the command owns the terminal. It draws
 * nothing, reads nothing, and says only fixed text, so the agent has no part in it.
 */
#pragma once

#include "supervisor/approvals.h"

struct notifier;

/* Stop it before the approvals go. */
struct notifier *notifier_start(struct loop *loop, struct approvals *approvals);
/* Takes null. */
void notifier_stop(struct notifier *notifier);
