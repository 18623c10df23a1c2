/* Gets the store's key from where its header says: a file, a passphrase or a systemd credential. */
#pragma once

#include "credentials/store/format.h"
#include "credentials/store/store.h"

#define STORE_PASSPHRASE_CREDENTIAL "keyhole-passphrase"

/* Completes the header of a new store, whose source is set. Call it with the store's lock held. */
MUST_CHECK bool store_key_create(const char *state_folder, struct store_header *header,
                                 struct error *error);

/* A sealed file in memory that holds the checked key, or -1. The work is done in a child. */
MUST_CHECK int store_key_unlock(const char *state_folder, const struct store_header *header,
                                struct error *error);

/* Reads what store_key_unlock() returned. */
MUST_CHECK bool store_key_read(int descriptor, uint8_t key[STORE_KEY_SIZE], struct error *error);
