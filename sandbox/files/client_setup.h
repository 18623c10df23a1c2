/* What a client of `serve` needs outside a sandbox: files in a folder, and variables. */
#pragma once

#include "lib/base/words.h"
#include "policy/policy.h"

struct client_setup {
    const struct policy *policy;
    struct slice bundle_pem;
    const char *proxy_host; /* IPv6 in brackets */
    unsigned proxy_port;
    bool proxy_speaks_tls;
    bool is_behind_gateway;
    struct slice ticket; /* may be empty. It goes into variables, and never into a file */
    const char *folder;  /* exists; the client may be able to write there */
    const char *seen_as; /* the absolute path at which the client finds `folder` */
};

/*
 * Writes the files and adds NAME=VALUE entries. A file that is meant for the client's home is only
 * written to the folder, and reported. Whether or not this succeeds, free `environment`.
 */
MUST_CHECK bool client_setup_make(const struct client_setup *setup, struct words *environment,
                                  struct error *error);
