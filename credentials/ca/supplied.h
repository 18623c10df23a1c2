/* A CA that the operator supplies, as plain PEM files. */
#pragma once

#include "credentials/ca/authority.h"

/*
 * Refuses a key file that others can read or change. The group may read: that is how Kubernetes
 * gives a Secret to a user other than root.
 */
MUST_CHECK bool supplied_check_private(int key, const char *path, struct error *error);

/* Checks the pair in a short-lived child, so that the caller never holds the key. */
MUST_CHECK bool supplied_open(const char *certificate_path, const char *key_path,
                              struct authority_files *files, struct error *error);

/*
 * Adds, as PEM, what clients must trust: the top of each file's chain, once, unless its issuer is
 * among them. `warnings` gets a line for each that is not a root.
 */
MUST_CHECK bool supplied_read_anchors(const char *const *paths, size_t count, struct buffer *pem,
                                      struct buffer *warnings, struct error *error);
