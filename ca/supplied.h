/* A CA that the operator supplies, as plain PEM files. */
#pragma once

#include "ca/authority.h"

/* Checks the pair in a short-lived child, so that the caller never holds the key. */
MUST_CHECK bool supplied_open(const char *certificate_path, const char *key_path,
                              struct authority_files *files, struct error *error);

/*
 * Adds, as PEM, what clients must trust: the top of each file's chain, once, unless its issuer is
 * among them. `warnings` gets a line for each that is not a root.
 */
MUST_CHECK bool supplied_read_anchors(const char *const *paths, size_t count, struct buffer *pem,
                                      struct buffer *warnings, struct error *error);
