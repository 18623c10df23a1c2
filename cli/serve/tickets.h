/* `serve --tickets`, and the files from which it learns whose tickets to accept. */
#pragma once

#include "cli/arguments.h"
#include "policy/ticket/key.h"

#define TICKETS_HELP                                                                               \
    "  --tickets            serve only clients whose proxy password is a ticket, each under the\n" \
    "                       policy that it names; see `keyhole ticket`\n"                          \
    "  --ticket-key FILE    a public key that tickets may be signed with; may be repeated\n"       \
    "                       (default: the state folder's)\n"                                       \
    "  --revocations FILE   the revoked tickets (default: revocations in the state folder)\n"

/* {0} has no flags. */
struct tickets {
    bool are_required;
    const char *key_files[TICKET_KEY_LIMIT];
    size_t key_file_count;
    const char *revocations; /* once it is open: an absolute path, or null without --tickets */

    char *own_key_file;
    char *own_revocations;
};

/* False if the current flag is another one. */
bool tickets_take(struct tickets *tickets, struct arguments *arguments);
/* Once all flags are read. */
void tickets_check(const struct tickets *tickets, const struct arguments *arguments);

/* Settles where the files are, and makes the default ones on first use. Close it in any case. */
MUST_CHECK bool tickets_open(struct tickets *tickets, struct error *error);
void tickets_close(struct tickets *tickets);
