/* The ticket that `keyhole env` sets a client up with, and the policy that goes with it. */
#pragma once

#include "cli/installation.h"
#include "cli/policy_options.h"
#include "policy/ticket/ticket.h"

#define CLIENT_TICKET_HELP                                                                         \
    "  --policies DIR       in place of -c: the one there that the ticket names\n"                 \
    "  --ticket -           read a ticket from standard input, and make it the proxy password;\n"  \
    "                       implied by --policies, and if a file or pipe there starts with one\n"

/* {0} has none. */
struct client_ticket {
    bool is_demanded;
    struct buffer text; /* empty if there is none */
    struct ticket ticket;
};

/* False if the current flag is another one. */
bool client_ticket_take(struct client_ticket *client, struct arguments *arguments);

/* Reads it if there is one, and warns if it does not go with this installation. */
MUST_CHECK bool client_ticket_read(struct client_ticket *client,
                                   const struct policy_options *options,
                                   const struct installation *installation, struct error *error);
/* Then, as policy_load(). */
MUST_CHECK bool client_ticket_load_policy(const struct client_ticket *client,
                                          const struct policy_options *options, const uint8_t *seed,
                                          struct loaded_policy *loaded, struct error *error);
