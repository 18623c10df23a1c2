/* The bytes of the store's file, as docs/formats.md describes them. No I/O and no keys. */
#pragma once

#include "lib/base/buffer.h"

#define STORE_FILE_LIMIT ((size_t)4 * 1024 * 1024)

enum {
    STORE_SALT_SIZE = 16,
    STORE_CHECK_SIZE = 32,
    STORE_CHECKSUM_SIZE = 32,
    STORE_SEAL_OVERHEAD = 24 + 16, /* a nonce and a tag */
};

enum store_key_source {
    STORE_KEY_FILE,
    STORE_KEY_PASSPHRASE,
    STORE_KEY_CREDENTIAL,
    STORE_KEY_SOURCE_COUNT,
};

struct store_header {
    enum store_key_source source;
    uint32_t passes; /* Argon2id's costs; 0 without a passphrase */
    uint32_t memory_kibibytes;
    struct slice credential; /* its name; empty for another source */
    uint8_t salt[STORE_SALT_SIZE];
    uint8_t key_check[STORE_CHECK_SIZE];
};

struct store_entry {
    struct slice name;
    struct slice sealed;
};

/* Entries are in order of name. Slices are borrowed; the array is owned. {0} is empty. */
struct store_contents {
    struct store_header header;
    struct store_entry *entries;
    size_t count;
};

bool store_is_name(struct slice name);
bool store_is_credential_name(struct slice name);

/* `contents` points into `bytes`. Free it whatever the result. */
MUST_CHECK bool store_decode(struct slice bytes, struct store_contents *contents,
                             struct error *error);
void store_encode(const struct store_contents *contents, struct buffer *bytes);

/* Null if there is none. Valid until the contents next change. */
const struct store_entry *store_contents_find(const struct store_contents *contents,
                                              struct slice name);
/* True if it replaced an entry. */
bool store_contents_put(struct store_contents *contents, struct store_entry entry);
/* False if there was none. */
bool store_contents_remove(struct store_contents *contents, struct slice name);
void store_contents_free(struct store_contents *contents);
