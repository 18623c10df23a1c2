/* The encrypted store in the state folder. Each entry is sealed with a key of its own. */
#pragma once

#include "lib/base/buffer.h"

#define STORE_KEY_SIZE 32
#define STORE_VALUE_LIMIT ((size_t)16 * 1024)

/* The store's file, for reading; or -1, with errno ENOENT if there is no store yet. */
MUST_CHECK int store_open(const char *state_folder, struct error *error);

/* Names are not encrypted, so this needs no key. No store is an empty one. */
MUST_CHECK bool store_has(const char *state_folder, struct slice name, bool *found,
                          struct error *error);

/*
 * A descriptor that holds the key of an existing store and can be read many times; or -1. The
 * caller never holds the key: a passphrase is asked for and stretched in a short-lived child.
 */
MUST_CHECK int store_open_key(const char *state_folder, struct error *error);

/* Adds one entry's value. `key` is from store_open_key(). */
MUST_CHECK bool store_read_entry(const char *state_folder, int key, struct slice name,
                                 struct buffer *value, struct error *error);
