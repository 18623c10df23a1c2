/*
 * `serve --tls-cert` and `--tls-key`. A child reads and checks both files, and the proxy gets a
 * sealed copy: so a bad pair never reaches it, and after a restart it has the pair that was in
 * force.
 */
#pragma once

#include "cli/arguments.h"
#include "credentials/ca/authority.h"

/* {0} has neither flag. It lives in its owner. */
struct port_identity {
    const char *certificate_path;
    const char *key_path;
    /* With the flags, sealed files for CONTROL_PORT_IDENTITY; or -1. */
    int in_force;
    int staged;
};

void port_identity_check_flags(struct port_identity *identity, const struct arguments *arguments);

/* Reads the files, if any, and refuses the CA's key. Nothing changes until they are settled. */
MUST_CHECK bool port_identity_stage(struct port_identity *identity,
                                    const struct authority_files *authority, struct error *error);
/* Puts what is staged in force, or forgets it. */
void port_identity_settle(struct port_identity *identity, bool keep);
void port_identity_close(struct port_identity *identity);
