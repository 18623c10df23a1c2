/* What `keyhole ticket` does. Each reads the rest of the arguments, and gives the exit status. */
#pragma once

#include "cli/arguments.h"
#include "cli/commands.h"
#include "policy/ticket/ticket.h"

int ticket_action_issue(struct arguments *arguments);
int ticket_action_list(struct arguments *arguments);
int ticket_action_revoke(struct arguments *arguments);

/* Fails as bad usage unless this can be the value of --name. */
void ticket_action_check_holder(const struct arguments *arguments, const char *holder);

/* Notes what the ticket says, for `ticket list`. Nothing that is kept can be used as a ticket. */
MUST_CHECK bool ticket_record(const char *state, const struct ticket *ticket, struct error *error);

/* `log` is null for the default one. Fields of the ticket that are not known are empty. */
MUST_CHECK bool ticket_log_event(const char *log, const char *outcome, const struct ticket *ticket,
                                 const char *detail, struct error *error);
