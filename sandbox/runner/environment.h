/* The command's environment, which is made anew: the caller's is full of tokens and sockets. */
#pragma once

#include "lib/base/words.h"
#include "policy/policy.h"
#include "sandbox/files/view.h"

struct environment_options {
    const struct policy *policy;
    const struct view *view;
    const struct words *requests; /* from --env: NAME to pass the caller's on, or NAME=VALUE */
};

/* Adds NAME=VALUE entries, each name once. Whether or not this succeeds, free `environment`. */
MUST_CHECK bool environment_make(const struct environment_options *options,
                                 struct words *environment, struct error *error);

/* Sets each variable that names a PEM file of trusted certificates. */
void environment_add_trust(struct words *environment, const char *bundle);
/* The same for libpq, if the policy has a postgres:// secret. */
void environment_add_postgres_trust(struct words *environment, const struct policy *policy,
                                    const char *bundle);
/* Sets the policy's variables, for a client that finds the policy's files in `files_folder`. */
void environment_add_policy(struct words *environment, const struct policy *policy,
                            const char *files_folder);
