/* The audit log's line for a ticket that was issued or revoked. */
#pragma once

#include "policy/ticket/ticket.h"

/* `log` is null for the default one. Fields of the ticket that are not known are empty. */
MUST_CHECK bool ticket_log_event(const char *log, const char *outcome, const struct ticket *ticket,
                                 const char *detail, struct error *error);
