#include "postgres/scram.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <stringprep.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

enum {
    ITERATION_LIMIT = 1000 * 1000, /* the server's default is 4,096 */
    GROWTH = 12,                   /* no text gets this many times longer in NFKC */
};

struct slice scram_make_nonce(struct arena *arena)
{
    uint8_t random[18];
    SCOPED(buffer_free) struct buffer nonce = {0};
    randombytes_buf(random, sizeof random);
    encode_base64(&nonce, slice_bytes(random, sizeof random));
    return arena_copy(arena, buffer_slice(&nonce));
}

struct slice scram_hash_certificate(X509 *certificate, struct arena *arena)
{
    int hash = NID_undef;
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    (void)X509_get_signature_info(certificate, &hash, NULL, NULL, NULL);
    const EVP_MD *method =
        EVP_get_digestbynid(hash == NID_md5 || hash == NID_sha1 ? NID_sha256 : hash);
    bool ok = method && X509_digest(certificate, method, digest, &length);
    return arena_copy(arena, slice_bytes(digest, ok ? length : 0));
}

void scram_write_first(struct scram *scram, struct slice header, struct slice binding,
                       struct slice user, struct slice nonce, struct buffer *output)
{
    buffer_append(&scram->binding, header);
    buffer_append(&scram->binding, binding);
    buffer_printf(&scram->transcript, "n=%.*s,r=%.*s", SLICE_PRINT(user), SLICE_PRINT(nonce));
    scram->nonce_length = nonce.length;
    buffer_append(output, header);
    buffer_append(output, buffer_slice(&scram->transcript));
}

static bool take_attribute(struct slice *rest, char name, struct slice *value)
{
    struct slice found;
    return slice_next(rest, ',', value) && slice_cut(*value, '=', &found, value) &&
           slice_equal(found, slice_bytes(&name, 1));
}

/* SASLprep (RFC 4013). As in the server, a password that it refuses is used as it is. */
static void prepare(struct slice password, struct buffer *prepared)
{
    SCOPED(buffer_free) struct buffer space = {0};
    size_t size = GROWTH * password.length + 1;
    char *text = buffer_reserve(&space, size);
    buffer_commit(&space, size);
    slice_to_string(password, text, size);
    bool is_prepared = text_is_utf8(password) && stringprep(text, size, STRINGPREP_NO_UNASSIGNED,
                                                            stringprep_saslprep) == STRINGPREP_OK;
    buffer_append(prepared, is_prepared && text[0] ? slice_of(text) : password);
}

static void hmac(const uint8_t *key, struct slice text, uint8_t *result)
{
    crypto_auth_hmacsha256(result, (const uint8_t *)text.data, text.length, key);
}

/* RFC 5802 section 3. */
static void write_proof(struct scram *scram, struct slice password, struct slice salt,
                        int iterations, struct buffer *output)
{
    struct {
        uint8_t salted[SCRAM_KEY_SIZE], client[SCRAM_KEY_SIZE], other[SCRAM_KEY_SIZE];
    } keys;
    uint8_t proof[SCRAM_KEY_SIZE];
    REQUIRE(PKCS5_PBKDF2_HMAC(password.data, (int)password.length, (const uint8_t *)salt.data,
                              (int)salt.length, iterations, EVP_sha256(), SCRAM_KEY_SIZE,
                              keys.salted));
    hmac(keys.salted, SLICE("Client Key"), keys.client);
    crypto_hash_sha256(keys.other, keys.client, SCRAM_KEY_SIZE);
    hmac(keys.other, buffer_slice(&scram->transcript), proof);
    for (size_t i = 0; i < SCRAM_KEY_SIZE; i++)
        proof[i] ^= keys.client[i];
    hmac(keys.salted, SLICE("Server Key"), keys.other);
    hmac(keys.other, buffer_slice(&scram->transcript), scram->server_signature);
    sodium_memzero(&keys, sizeof keys);
    encode_base64(output, slice_bytes(proof, sizeof proof));
}

bool scram_write_final(struct scram *scram, struct slice server_first, struct slice password,
                       struct buffer *output)
{
    struct slice first = buffer_slice(&scram->transcript);
    struct slice own_nonce = slice_drop(first, first.length - scram->nonce_length);
    struct slice rest = server_first;
    struct slice nonce;
    struct slice text;
    uint64_t iterations = 0;
    SCOPED(buffer_free) struct buffer salt = {0};
    if (!take_attribute(&rest, 'r', &nonce) || !slice_starts_with(nonce, own_nonce) ||
        nonce.length == own_nonce.length || !take_attribute(&rest, 's', &text) ||
        !decode_base64(&salt, text) || !buffer_length(&salt) ||
        !take_attribute(&rest, 'i', &text) ||
        !slice_to_number(text, ITERATION_LIMIT, &iterations) || !iterations ||
        slice_has(server_first, '\0'))
        return false;

    SCOPED(buffer_free) struct buffer final = {0};
    buffer_append(&final, SLICE("c="));
    encode_base64(&final, buffer_slice(&scram->binding));
    buffer_printf(&final, ",r=%.*s", SLICE_PRINT(nonce));
    buffer_printf(&scram->transcript, ",%.*s,%s", SLICE_PRINT(server_first), buffer_string(&final));
    buffer_printf(output, "%s,p=", buffer_string(&final));
    SCOPED(buffer_free) struct buffer prepared = {0};
    prepare(password, &prepared);
    write_proof(scram, buffer_slice(&prepared), buffer_slice(&salt), (int)iterations, output);
    return true;
}

bool scram_check(const struct scram *scram, struct slice server_final)
{
    struct slice text;
    SCOPED(buffer_free) struct buffer signature = {0};
    return take_attribute(&server_final, 'v', &text) && decode_base64(&signature, text) &&
           buffer_length(&signature) == SCRAM_KEY_SIZE &&
           sodium_memcmp(buffer_slice(&signature).data, scram->server_signature, SCRAM_KEY_SIZE) ==
               0;
}

void scram_free(struct scram *scram)
{
    buffer_free(&scram->binding);
    buffer_free(&scram->transcript);
}
