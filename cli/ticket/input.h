/* How a command is given a ticket: on standard input, and never in an argument. */
#pragma once

#include "cli/arguments.h"
#include "policy/ticket/ticket.h"

/* Fails as bad usage, without quoting it, if any argument holds a ticket. */
void ticket_refuse_in_arguments(const struct arguments *arguments);

/* Reads one line and nothing after it. Whether or not this succeeds, free `text`. */
MUST_CHECK bool ticket_read_input(struct buffer *text, struct ticket *ticket, struct error *error);

/*
 * Whether standard input is a file or a pipe that starts like a ticket. It consumes nothing, and
 * waits for a silent pipe for a second at most.
 */
bool ticket_is_on_input(void);
