#include "broker/aws/signature.h"

#include <openssl/sha.h>
#include <sodium.h>

#include "broker/aws/authorization.h"
#include "lib/base/encoding.h"

void aws_write_digest(struct buffer *output, struct slice bytes)
{
    /* OpenSSL uses the processor's SHA instructions, which matters for a body of megabytes. */
    uint8_t digest[SHA256_DIGEST_LENGTH];
    REQUIRE(SHA256((const uint8_t *)bytes.data, bytes.length, digest));
    encode_hex(output, slice_bytes(digest, sizeof digest));
}

/* Replaces the key with the HMAC of `text` under it. */
static void replace_with_hmac(struct buffer *key, struct slice text)
{
    crypto_auth_hmacsha256_state state;
    struct slice bytes = buffer_slice(key);
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)bytes.data, bytes.length);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)text.data, text.length);
    buffer_clear(key);
    crypto_auth_hmacsha256_final(&state,
                                 (uint8_t *)buffer_reserve(key, crypto_auth_hmacsha256_BYTES));
    buffer_commit(key, crypto_auth_hmacsha256_BYTES);
    sodium_memzero(&state, sizeof state);
}

void aws_write_signature(struct buffer *output, const struct aws_signer *signer,
                         const char *algorithm, struct slice digests)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%.*s\n%.*s\n%.*s", algorithm, SLICE_PRINT(signer->timestamp),
                  SLICE_PRINT(signer->scope), SLICE_PRINT(digests));
    struct buffer key = {0};
    buffer_append(&key, SLICE("AWS4"));
    buffer_append(&key, signer->secret_key);
    for (struct slice part, rest = signer->scope; slice_next(&rest, '/', &part);)
        replace_with_hmac(&key, part);
    replace_with_hmac(&key, buffer_slice(&text));
    encode_hex(output, buffer_slice(&key));
    buffer_free(&key);
    buffer_free(&text);
}

void aws_write_authorization(struct buffer *output, const struct aws_request *request,
                             const struct aws_credentials *credentials, struct slice timestamp,
                             struct slice scope)
{
    struct buffer canonical = {0};
    struct buffer text = {0};
    aws_write_canonical_request(&canonical, request);
    aws_write_digest(&text, buffer_slice(&canonical));

    buffer_append(output, SLICE(AWS_ALGORITHM " Credential="));
    buffer_append(output, credentials->access_key);
    buffer_printf(output, "/%.*s, SignedHeaders=%.*s, Signature=", SLICE_PRINT(scope),
                  SLICE_PRINT(request->signed_headers));
    aws_write_signature(output, &(struct aws_signer){credentials->secret_key, timestamp, scope},
                        AWS_ALGORITHM, buffer_slice(&text));
    buffer_free(&canonical);
    buffer_free(&text);
}
