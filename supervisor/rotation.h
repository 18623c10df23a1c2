/* The supervisor's half of changing the CA, which a reload does together with the policies. */
#pragma once

#include "credentials/ca/authority.h"
#include "supervisor/child.h"

/* Set the first. It lives in the reload. */
struct rotation {
    struct authority_files *in_force; /* its owner closes whichever is there at the end */

    struct authority_files proposed;
    bool is_proposed;
    bool is_adopted;
    uint32_t epoch; /* how many have been adopted */
};

/* Gives the CA in force to a CA process that is starting. */
void rotation_configure(const struct rotation *rotation, struct child *ca);

/* Takes the files. If they hold the certificates that are in force, nothing follows. */
void rotation_propose(struct rotation *rotation, struct authority_files *files);
void rotation_stage(const struct rotation *rotation, struct child *ca);
/* Adopts the proposal or drops it, and tells the CA process if it runs. */
void rotation_settle(struct rotation *rotation, bool adopt, struct child *ca);
/* Once the CA process has switched: the proxy forgets what the old CA signed. */
void rotation_finish(struct rotation *rotation, struct child *proxy);
/* Drops a proposal, and tells nobody. */
void rotation_abandon(struct rotation *rotation);
