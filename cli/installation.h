/*
 * The CA and the seed that `serve` shares with the commands that set up its clients: from flags,
 * or else from the state folder, which is not touched if flags give all that is needed.
 */
#pragma once

#include "cli/arguments.h"
#include "credentials/ca/authority.h"
#include "lib/base/words.h"
#include "policy/policy.h"

#define DEFAULT_LISTEN "127.0.0.1:3128"
#define CA_CERTIFICATE_LIMIT 8

#define SEED_HELP                                                                                  \
    "  --seed FILE          what placeholders are derived from, the same for every replica and\n"  \
    "                       for `env`: `openssl rand -base64 32` (default: in the state folder)\n"
#define ANCHORS_HELP                                                                               \
    "  --ca-cert FILE       the one that `serve` was given; repeat it to trust several\n"
#define SIGNING_HELP                                                                               \
    "  --ca-cert FILE       sign with your own CA: its PEM certificate, then its issuers\n"        \
    "  --ca-key FILE        and its PEM key; a reload reads both again\n" SEED_HELP

/* {0} has no flags, and nothing open. */
struct installation {
    const char *certificate_paths[CA_CERTIFICATE_LIMIT];
    size_t certificate_count;
    const char *key_path;
    const char *seed_path;

    uint8_t seed[POLICY_SEED_SIZE];
};

/* For --ca-cert. False if the current flag is another one. */
bool installation_take_certificate(struct installation *installation, struct arguments *arguments);
void installation_check_serve_flags(const struct installation *installation,
                                    const struct arguments *arguments);

/* These make what the state folder lacks. */
MUST_CHECK bool installation_read_seed(struct installation *installation, struct error *error);
/* Adds the certificates that clients must trust, as PEM, and reports any warning. */
MUST_CHECK bool installation_read_anchors(const struct installation *installation,
                                          struct buffer *pem, struct error *error);
/* On failure there is nothing to close. */
MUST_CHECK bool installation_open_authority(const struct installation *installation,
                                            bool check_stored, struct authority_files *files,
                                            struct words *warnings, struct error *error);
