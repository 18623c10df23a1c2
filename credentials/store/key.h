/*
 * Gets the store's key from where its header says: a file, a passphrase or a systemd credential.
 * Seals values with it (seal.c). Callers wipe the keys that they are given.
 */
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

/* The store's key, from the passphrase, key file or credential that the header names. */
MUST_CHECK bool seal_store_key(const struct store_header *header, struct slice material,
                               uint8_t key[STORE_KEY_SIZE], struct error *error);
void seal_key_check(const uint8_t key[STORE_KEY_SIZE], uint8_t check[STORE_CHECK_SIZE]);
MUST_CHECK bool seal_key_fits(const uint8_t key[STORE_KEY_SIZE], const struct store_header *header);

/* `sealed` has room for the value and STORE_SEAL_OVERHEAD. */
void seal_value(const uint8_t key[STORE_KEY_SIZE], struct slice name, struct slice value,
                uint8_t *sealed);
/* Adds to `value`, or nothing if the entry is not authentic. */
MUST_CHECK bool seal_open(const uint8_t key[STORE_KEY_SIZE], const struct store_entry *entry,
                          struct buffer *value);
