/* What `run --learn` tells the user. All of it goes to standard error. */
#pragma once

#include "cli/advice/proposal.h"
#include "ipc/audit_record.h"

/* Before the command starts. */
void learn_announce(void);

/* Takes any record. Keeps those that only learning allowed, if the origin answered. */
void learn_add_record(struct proposal *proposal, const struct audit_record *record);

/* After the command has ended. */
void learn_conclude(struct proposal *proposal);
