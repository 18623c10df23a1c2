/* The certificate authority that signs the leaves with which the proxy intercepts TLS. */
#pragma once

#include "lib/base/buffer.h"

/* How long a leaf is valid from when it is minted, in seconds. */
#define LEAF_LIFETIME (24 * 60 * 60)

struct authority;

/* Descriptors of PEM files. Only the broker reads `key`; everyone else passes it on unread. */
struct authority_files {
    int key;
    int certificate;
};

/*
 * These two make the key in a short-lived child process, so that the caller never holds it.
 * The first opens the CA in the state folder, and makes it if there is none; callers that race get
 * the same one. The second makes a CA that exists only in memory.
 */
MUST_CHECK bool authority_files_open(const char *state_folder, struct authority_files *files,
                                     struct error *error);
MUST_CHECK bool authority_files_make_ephemeral(struct authority_files *files, struct error *error);
void authority_files_close(struct authority_files *files);

/* Adds the certificate as plain PEM. */
MUST_CHECK bool authority_files_read_certificate(const struct authority_files *files,
                                                 struct buffer *pem, struct error *error);

/* Reads the key. Threads may share the result. */
MUST_CHECK struct authority *authority_load(const struct authority_files *files,
                                            struct error *error);
void authority_free(struct authority *authority);

/*
 * Adds a DER leaf for a canonical host (a name, a dotted quad, or IPv6 in brackets). `public_key`
 * is an uncompressed P-256 point, and comes from the proxy, so it is checked.
 */
MUST_CHECK bool authority_mint(const struct authority *authority, struct slice host,
                               struct slice public_key, struct buffer *leaf, struct error *error);
