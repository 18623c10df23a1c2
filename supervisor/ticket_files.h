/* The files behind tickets: the issuer's pair of keys in the state folder, and revocations. */
#pragma once

#include "policy/ticket/revocations.h"

#define TICKET_SECRET_KEY_FILE "ticket.key"
#define TICKET_KEY_FILE "ticket.pub"
#define REVOCATIONS_FILE "revocations"

/*
 * Unless the folder has a public key, makes the pair and an empty list of revocations. That happens
 * in a child, so the caller never holds the signing key.
 */
MUST_CHECK bool ticket_files_make(const char *state, struct error *error);
/* Whether there is nothing of this name, not even a broken link. */
bool ticket_file_is_absent(const char *path);

/* Adds the keys in a file. */
MUST_CHECK bool ticket_files_read_keys(const char *path, struct ticket_keys *keys,
                                       struct error *error);
/* For `ticket issue` alone. */
MUST_CHECK bool ticket_files_read_secret_key(const char *state, struct ticket_secret_key *secret,
                                             struct error *error);
/* Adds the text of a list of revocations, unparsed. */
MUST_CHECK bool ticket_files_read_list(const char *path, struct buffer *text, struct error *error);

/* Waits for the other writers of files in this folder. Closing the result lets the next one in. */
MUST_CHECK int ticket_files_lock(const char *folder, struct error *error);
