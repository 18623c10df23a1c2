/*
 * The generated CA in the state folder, and its rotation.
 *
 *     ca/key.pem, ca/certificate.pem   sign
 *     ca/previous.pem                  signed before the last switch, and is still to be trusted
 *     ca.next/                         will sign after the next switch
 *
 * Each step takes effect in one rename or unlink. A switch exchanges the two folders, so beside
 * ca/previous.pem, ca.next is the old CA, which stays until it is retired.
 */
#pragma once

#include "credentials/ca/authority.h"

/* Makes the CA if there is none; callers that race get the same one. */
MUST_CHECK bool authority_files_open(const char *state_folder, bool check,
                                     struct authority_files *files, struct error *error);

/* Adds, as PEM, the CA that signs and, during a rotation, the other one. */
MUST_CHECK bool stored_read_anchors(const char *state_folder, struct buffer *pem,
                                    struct error *error);

/* The steps, in order. One that is out of turn is an error; repeating the last one is not. */
MUST_CHECK bool stored_prepare(const char *state_folder, struct error *error);
MUST_CHECK bool stored_switch(const char *state_folder, struct error *error);
MUST_CHECK bool stored_retire(const char *state_folder, struct error *error);
/* Undoes a switch, until the old CA is retired. */
MUST_CHECK bool stored_revert(const char *state_folder, struct error *error);
