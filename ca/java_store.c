#include "ca/java_store.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "ca/certificate.h"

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
    struct buffer alias = {0};
    buffer_printf(&alias, "root-%u", number);
    buffer_put_u32(entries, TRUSTED_CERTIFICATE);
    put_name(entries, buffer_slice(&alias));
    buffer_put_u64(entries, 0); /* when it was added */
    put_name(entries, SLICE("X.509"));
    buffer_put_string(entries, certificate);
    buffer_free(&alias);
}

/* The certificates are copied and not parsed, which would take longer than all of start-up. */
static uint32_t put_entries(struct buffer *entries, struct slice bundle_pem)
{
    BIO *input = BIO_new_mem_buf(bundle_pem.data, (int)bundle_pem.length);
    uint32_t count = 0;
    char *label = NULL;
    char *header = NULL;
    unsigned char *data = NULL;
    long length = 0;
    while (input && PEM_read_bio(input, &label, &header, &data, &length)) {
        if (strcmp(label, PEM_STRING_X509) == 0)
            put_entry(entries, count++, slice_bytes(data, (size_t)length));
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(data);
    }
    ERR_clear_error(); /* The end of the input counts as one. */
    BIO_free(input);
    return count;
}

bool java_store_make(struct slice bundle_pem, struct buffer *store, struct error *error)
{
    struct buffer entries = {0};
    uint32_t count = put_entries(&entries, bundle_pem);

    struct buffer summed = {0};
    buffer_append(&summed, slice_bytes(checksum_prefix, sizeof checksum_prefix - 1));
    buffer_put_u32(&summed, STORE_MAGIC);
    buffer_put_u32(&summed, STORE_VERSION);
    buffer_put_u32(&summed, count);
    buffer_append(&summed, buffer_slice(&entries));

    struct slice bytes = buffer_slice(&summed);
    uint8_t checksum[SHA_DIGEST_LENGTH];
    bool ok = count > 0 && EVP_Digest(bytes.data, bytes.length, checksum, NULL, EVP_sha1(), NULL);
    if (ok) {
        buffer_append(store, slice_drop(bytes, sizeof checksum_prefix - 1));
        buffer_append(store, slice_bytes(checksum, sizeof checksum));
    }
    buffer_free(&summed);
    buffer_free(&entries);
    return ok || error_openssl(error, "cannot make Java's trust store");
}
