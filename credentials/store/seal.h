/* The store's cryptography. No I/O. Callers wipe the keys that they are given. */
#pragma once

#include "credentials/store/format.h"
#include "credentials/store/store.h"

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
