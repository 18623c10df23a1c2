/* The store's cryptography. No I/O. */
#include <sodium.h>

#include "credentials/store/key.h"

enum {
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
};

_Static_assert(STORE_SEAL_OVERHEAD == NONCE_SIZE + crypto_aead_xchacha20poly1305_ietf_ABYTES,
               "a sealed value is a nonce, the ciphertext and a tag");
_Static_assert(STORE_SALT_SIZE == crypto_pwhash_argon2id_SALTBYTES, "the salt is Argon2id's");
_Static_assert(STORE_CHECK_SIZE == STORE_KEY_SIZE, "derive() makes both");

/* Keyed BLAKE2b. No label is a prefix of another, so no two uses can collide. */
static void derive(struct slice key, struct slice label, struct slice input,
                   uint8_t output[STORE_KEY_SIZE])
{
    crypto_generichash_state state;
    REQUIRE(crypto_generichash_init(&state, (const uint8_t *)key.data, key.length,
                                    STORE_KEY_SIZE) == 0 &&
            crypto_generichash_update(&state, (const uint8_t *)label.data, label.length) == 0 &&
            crypto_generichash_update(&state, (const uint8_t *)input.data, input.length) == 0 &&
            crypto_generichash_final(&state, output, STORE_KEY_SIZE) == 0);
    sodium_memzero(&state, sizeof state);
}

bool seal_store_key(const struct store_header *header, struct slice material,
                    uint8_t key[STORE_KEY_SIZE], struct error *error)
{
    if (header->source != STORE_KEY_PASSPHRASE) {
        derive(slice_bytes(header->salt, sizeof header->salt), SLICE("store:"), material, key);
        return true;
    }
    return crypto_pwhash(key, STORE_KEY_SIZE, material.data, material.length, header->salt,
                         header->passes, (size_t)header->memory_kibibytes * 1024,
                         crypto_pwhash_ALG_ARGON2ID13) == 0 ||
           error_system(error, "cannot stretch the passphrase");
}

void seal_key_check(const uint8_t key[STORE_KEY_SIZE], uint8_t check[STORE_CHECK_SIZE])
{
    derive(slice_bytes(key, STORE_KEY_SIZE), SLICE("check:"), SLICE(""), check);
}

bool seal_key_fits(const uint8_t key[STORE_KEY_SIZE], const struct store_header *header)
{
    uint8_t check[STORE_CHECK_SIZE];
    seal_key_check(key, check);
    return sodium_memcmp(check, header->key_check, sizeof check) == 0;
}

static void derive_entry_key(const uint8_t key[STORE_KEY_SIZE], struct slice name,
                             uint8_t entry_key[STORE_KEY_SIZE])
{
    derive(slice_bytes(key, STORE_KEY_SIZE), SLICE("entry:"), name, entry_key);
}

void seal_value(const uint8_t key[STORE_KEY_SIZE], struct slice name, struct slice value,
                uint8_t *sealed)
{
    uint8_t entry_key[STORE_KEY_SIZE];
    derive_entry_key(key, name, entry_key);
    randombytes_buf(sealed, NONCE_SIZE);
    REQUIRE(crypto_aead_xchacha20poly1305_ietf_encrypt(
                sealed + NONCE_SIZE, NULL, (const uint8_t *)value.data, value.length,
                (const uint8_t *)name.data, name.length, NULL, sealed, entry_key) == 0);
    sodium_memzero(entry_key, sizeof entry_key);
}

bool seal_open(const uint8_t key[STORE_KEY_SIZE], const struct store_entry *entry,
               struct buffer *value)
{
    REQUIRE(entry->sealed.length > STORE_SEAL_OVERHEAD);
    const uint8_t *sealed = (const uint8_t *)entry->sealed.data;
    size_t length = entry->sealed.length - STORE_SEAL_OVERHEAD;
    uint8_t entry_key[STORE_KEY_SIZE];
    derive_entry_key(key, entry->name, entry_key);
    bool ok = crypto_aead_xchacha20poly1305_ietf_decrypt(
                  (uint8_t *)buffer_reserve(value, length), NULL, NULL, sealed + NONCE_SIZE,
                  entry->sealed.length - NONCE_SIZE, (const uint8_t *)entry->name.data,
                  entry->name.length, sealed, entry_key) == 0;
    sodium_memzero(entry_key, sizeof entry_key);
    if (ok)
        buffer_commit(value, length);
    return ok;
}
