#include "sandbox/files/java_store.h"

/* The checksum guards no secret, and for its sake EVP would have `run` load OpenSSL's providers. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "lib/base/memory.h"
#include "sandbox/files/pem.h"

#define STORE_MAGIC 0xfeedfeed

enum {
    STORE_VERSION = 2,
    TRUSTED_CERTIFICATE = 2,
};

/* The checksum starts with the password in UTF-16, and then a constant of the format. */
static const char checksum_prefix[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

static void put_name(struct buffer *output, struct slice name)
{
    buffer_put_u16(output, (uint16_t)name.length);
    buffer_append(output, name);
}

static void put_entry(struct buffer *entries, uint32_t number, struct slice certificate)
{
    SCOPED(buffer_free) struct buffer alias = {0};
    buffer_printf(&alias, "root-%u", number);
    buffer_put_u32(entries, TRUSTED_CERTIFICATE);
    put_name(entries, buffer_slice(&alias));
    buffer_put_u64(entries, 0); /* when it was added */
    put_name(entries, SLICE("X.509"));
    buffer_put_string(entries, certificate);
}

static uint32_t put_entries(struct buffer *entries, struct slice bundle_pem)
{
    uint32_t count = 0;
    SCOPED(buffer_free) struct buffer der = {0};
    while (pem_next_certificate(&bundle_pem, &der))
        put_entry(entries, count++, buffer_slice(&der));
    return count;
}

static void put_checksum(struct buffer *store, struct slice contents)
{
    SHA_CTX hash;
    uint8_t checksum[SHA_DIGEST_LENGTH];
    REQUIRE(SHA1_Init(&hash) && SHA1_Update(&hash, checksum_prefix, sizeof checksum_prefix - 1) &&
            SHA1_Update(&hash, contents.data, contents.length) && SHA1_Final(checksum, &hash));
    buffer_append(store, slice_bytes(checksum, sizeof checksum));
}

bool java_store_make(struct slice bundle_pem, struct buffer *store, struct error *error)
{
    SCOPED(buffer_free) struct buffer entries = {0};
    buffer_reserve(&entries, bundle_pem.length);
    uint32_t count = put_entries(&entries, bundle_pem);

    size_t start = buffer_length(store);
    buffer_reserve(store, 3 * sizeof(uint32_t) + buffer_length(&entries) + SHA_DIGEST_LENGTH);
    buffer_put_u32(store, STORE_MAGIC);
    buffer_put_u32(store, STORE_VERSION);
    buffer_put_u32(store, count);
    buffer_append(store, buffer_slice(&entries));
    put_checksum(store, slice_drop(buffer_slice(store), start));
    return count > 0 || error_set(error, "cannot make Java's trust store: there is no certificate");
}
