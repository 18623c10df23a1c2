/* The certificate authority that signs the leaves with which the proxy intercepts TLS. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/forked.h"

struct authority;

/* Descriptors of PEM files. Only the CA process reads `key`; everyone else passes it on unread. */
struct authority_files {
    int key;
    int certificate;
    bool is_supplied;       /* by the operator: plain PEM, and perhaps a chain */
    bool is_unchecked;      /* so whoever loads them must call authority_check() */
    struct buffer warnings; /* a line for each thing that the operator should know of */
};

/*
 * A CA that exists only in memory, made in a short-lived child while the caller does other work.
 * Once begun it must be finished, which adds the certificate as plain PEM. The caller closes the
 * files, whatever the result. See also stored.h, supplied.h.
 */
MUST_CHECK bool authority_files_begin_ephemeral(struct authority_files *files, struct forked *maker,
                                                struct error *error);
MUST_CHECK bool authority_files_finish_ephemeral(const struct authority_files *files,
                                                 struct forked *maker, struct buffer *pem,
                                                 struct error *error);
void authority_files_close(struct authority_files *files);

/* Adds the certificate as plain PEM. */
MUST_CHECK bool authority_files_read_certificate(const struct authority_files *files,
                                                 struct buffer *pem, struct error *error);

bool authority_files_have_same_certificates(const struct authority_files *one,
                                            const struct authority_files *other);

/* Reads the key, and checks the form and the dates. */
MUST_CHECK struct authority *authority_load(const struct authority_files *files,
                                            struct error *error);
/* Checks the rest, down to a leaf that it signs, and writes lines of warnings to a descriptor. */
MUST_CHECK bool authority_check(const struct authority *authority, int warnings,
                                struct error *error);
/* Takes null. */
void authority_free(struct authority *authority);

/* Roughly how many times longer minting takes than with a P-256 key. */
unsigned authority_mint_cost(const struct authority *authority);

/*
 * Adds a DER leaf for a canonical host (a name, a dotted quad, or IPv6 in brackets). `public_key`
 * is an uncompressed P-256 point, and comes from the proxy, so it is checked. The
 * intermediates that clients need follow the leaf.
 */
MUST_CHECK bool authority_mint(const struct authority *authority, struct slice host,
                               struct slice public_key, struct buffer *leaf, struct error *error);
