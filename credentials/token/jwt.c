#include "credentials/token/jwt.h"

#include <openssl/pem.h>
#include <sodium.h>

#include "lib/base/encoding.h"

enum {
    KEY_BITS_MINIMUM = 2048, /* RFC 7518 section 3.3 */
    SIGNATURE_LIMIT = 2048,
};

/* RFC 7515 section 2. */
static void encode_base64url(struct buffer *output, struct slice bytes)
{
    const int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    size_t size = sodium_base64_encoded_len(bytes.length, variant);
    sodium_bin2base64(buffer_reserve(output, size), size, (const uint8_t *)bytes.data, bytes.length,
                      variant);
    buffer_commit(output, size - 1);
}

static EVP_PKEY *read_key(struct slice pem)
{
    static char no_passphrase[] = ""; /* or OpenSSL would ask for one */
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.length);
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase) : NULL;
    BIO_free(input);
    if (key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= KEY_BITS_MINIMUM)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

static void write_header(struct buffer *output, struct slice key_id)
{
    struct buffer header = {0};
    buffer_append(&header, SLICE("{\"alg\":\"RS256\",\"typ\":\"JWT\""));
    if (key_id.length) {
        buffer_append(&header, SLICE(",\"kid\":"));
        encode_json_string(&header, key_id);
    }
    buffer_put_u8(&header, '}');
    encode_base64url(output, buffer_slice(&header));
    buffer_free(&header);
}

bool jwt_sign(struct slice key_pem, struct slice key_id, struct slice claims, struct buffer *token,
              struct error *error)
{
    EVP_PKEY *key = read_key(key_pem);
    if (!key)
        return error_set(error, "the key is not an unencrypted RSA key in PEM of %d bits or more",
                         KEY_BITS_MINIMUM);
    size_t start = buffer_length(token);
    write_header(token, key_id);
    buffer_put_u8(token, '.');
    encode_base64url(token, claims);

    struct slice input = slice_drop(buffer_slice(token), start);
    uint8_t signature[SIGNATURE_LIMIT];
    size_t length = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &length, (const uint8_t *)input.data, input.length) == 1;
    if (ok) {
        buffer_put_u8(token, '.');
        encode_base64url(token, slice_bytes(signature, length));
    }
    sodium_memzero(signature, sizeof signature);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return ok || error_set(error, "cannot sign with the key");
}
