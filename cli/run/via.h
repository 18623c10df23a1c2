/*
 * `run --via`: the sandbox's one way out is a team's `keyhole serve`. That becomes the policy's
 * upstream proxy, and the ticket its login, so the supervisor never reads the ticket.
 */
#pragma once

#include "cli/arguments.h"
#include "ipc/audit_record.h"
#include "sandbox/files/view.h"
#include "supervisor/policy_loader.h"

#define VIA_HELP                                                                                   \
    "  --via URL            send everything through a team's `keyhole serve`, at\n"                \
    "                       https://HOST:PORT, which has the policy and the keys\n"                \
    "  --ticket FILE        the ticket for it, in a file that the sandbox does not show\n"

/* {0} has neither flag, and the functions then do nothing. */
struct via {
    const char *url;
    const char *ticket_path;

    struct service_source service;
    struct arena arena;
};

/* False if the current flag is another one. */
bool via_take(struct via *via, struct arguments *arguments);
/* Once all flags are read. The options then point into `via`. */
void via_check_flags(struct via *via, struct policy_options *options,
                     const struct arguments *arguments);

/* Asks the service for its settings, and compiles the loaded policy again with them. */
MUST_CHECK bool via_complete_policy(struct via *via, struct loaded_policy *loaded,
                                    struct error *error);
/* Refuses a file of the service's whose mount point would be made in one of the user's folders. */
MUST_CHECK bool via_check_files(const struct via *via, const struct policy *policy,
                                const struct view *view, struct error *error);
/* Puts the service's CA before what `pem` has. */
void via_add_authority(const struct via *via, struct buffer *pem);
/* What the service has to do with a request's failure, for the caller to free; or null. */
char *via_explain(const struct via *via, const struct audit_record *record);
void via_free(struct via *via);

/* Adds the settings as they came. A confined child reads the ticket and speaks to the service. */
MUST_CHECK bool via_fetch(const struct service_source *service, struct slice roots,
                          struct buffer *settings, struct error *error);
