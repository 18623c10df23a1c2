#include "broker/aws/signature.h"

#include <sodium.h>

#include "broker/aws/authorization.h"
#include "lib/base/encoding.h"

void aws_write_digest(struct buffer *output, struct slice bytes)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)bytes.data, bytes.length);
    encode_hex(output, slice_bytes(digest, sizeof digest));
}

/* Replaces the key with the HMAC of `text` under it. */
static void chain(struct buffer *key, struct slice text)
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

static void write_signature(struct buffer *output, struct slice secret_key, struct slice scope,
                            struct slice text)
{
    struct buffer key = {0};
    buffer_append(&key, SLICE("AWS4"));
    buffer_append(&key, secret_key);
    for (struct slice part; slice_next(&scope, '/', &part);)
        chain(&key, part);
    chain(&key, text);
    encode_hex(output, buffer_slice(&key));
    buffer_free(&key);
}

void aws_write_authorization(struct buffer *output, const struct aws_request *request,
                             const struct aws_credentials *credentials, struct slice timestamp,
                             struct slice scope)
{
    struct buffer canonical = {0};
    struct buffer text = {0};
    aws_write_canonical_request(&canonical, request);
    buffer_printf(&text, AWS_ALGORITHM "\n%.*s\n%.*s\n", SLICE_PRINT(timestamp),
                  SLICE_PRINT(scope));
    aws_write_digest(&text, buffer_slice(&canonical));

    buffer_append(output, SLICE(AWS_ALGORITHM " Credential="));
    buffer_append(output, credentials->access_key);
    buffer_printf(output, "/%.*s, SignedHeaders=%.*s, Signature=", SLICE_PRINT(scope),
                  SLICE_PRINT(request->signed_headers));
    write_signature(output, credentials->secret_key, scope, buffer_slice(&text));
    buffer_free(&canonical);
    buffer_free(&text);
}
