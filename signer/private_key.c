#include "signer/private_key.h"

#include <openssl/ec.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#include "lib/base/memory.h"
#include "lib/base/reader.h"

#define OPENSSH_LABEL "OPENSSH PRIVATE KEY"
#define OPENSSH_MAGIC "openssh-key-v1"

enum {
    ED25519_SIZE = 32,
    POINT_LIMIT = 133, /* on P-521 */
    NUMBER_LIMIT = 3,
    RSA_BITS_MINIMUM = 2048,
};

static const struct {
    const char *type;
    const char *group;
} curves[] = {
    {"ecdsa-sha2-nistp256", "prime256v1"},
    {"ecdsa-sha2-nistp384", "secp384r1"},
    {"ecdsa-sha2-nistp521", "secp521r1"},
};

/* From the first BEGIN line on, without what editors, YAML and .env files add to a key. */
static void tidy(struct slice text, struct buffer *pem)
{
    text = slice_drop(text, slice_search(text, SLICE("-----BEGIN ")));
    while (text.length) {
        size_t end = size_min(slice_find(text, '\n'), slice_search(text, SLICE("\\n")));
        struct slice line = slice_before(slice_before(slice_take(text, end), '\r'), '\\');
        buffer_append(pem, slice_trim(line));
        buffer_put_u8(pem, '\n');
        text = slice_drop(text, end + (end < text.length && text.data[end] == '\\' ? 2 : 1));
    }
}

static const char *describe_failure(struct slice text, bool is_locked)
{
    if (is_locked)
        return "the key has a passphrase; load it with ssh-add, and write \"ssh_agent: true\" as "
               "its source";
    if (slice_starts_with(text, SLICE("PuTTY-")))
        return "this key is PuTTY's; convert it with puttygen -O private-openssh";
    if (slice_contains(text, " PUBLIC KEY") || slice_contains(text, " AAAA"))
        return "this is a public key; give the private one, whose file has no .pub";
    return "this is not a whole Ed25519, ECDSA or RSA private key, in OpenSSH's format or PEM; "
           "for one on a security key, write \"ssh_agent: true\" as its source";
}

/* The next members are numbers of these names. `curve` and `point` are for ECDSA. */
static EVP_PKEY *build(const char *curve, struct slice point, const char *const *names,
                       struct reader *members)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    BIGNUM *numbers[NUMBER_LIMIT] = {0};
    bool ok =
        builder &&
        (!curve || (point.length && OSSL_PARAM_BLD_push_utf8_string(builder, "group", curve, 0) &&
                    OSSL_PARAM_BLD_push_octet_string(builder, "pub", point.data, point.length)));
    for (size_t i = 0; ok && names[i]; i++) {
        struct slice bytes = reader_string(members);
        numbers[i] = BN_secure_new();
        ok = bytes.length && numbers[i] &&
             BN_bin2bn((const uint8_t *)bytes.data, (int)bytes.length, numbers[i]) &&
             OSSL_PARAM_BLD_push_BN(builder, names[i], numbers[i]);
    }
    OSSL_PARAM *parameters = ok ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, curve ? "EC" : "RSA", NULL);
    EVP_PKEY *key = NULL;
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        (void)EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    for (size_t i = 0; i < NUMBER_LIMIT; i++)
        BN_clear_free(numbers[i]);
    return key;
}

/* OpenSSH's PROTOCOL.key. libssh reads it too, but neither signs nor gives out all such keys. */
static EVP_PKEY *read_openssh(struct slice bytes, struct slice *stated, bool *is_locked)
{
    struct reader reader = reader_of(slice_drop(bytes, sizeof OPENSSH_MAGIC));
    struct slice cipher = reader_string(&reader);
    (void)reader_string(&reader); /* the KDF */
    (void)reader_string(&reader); /* its options */
    uint32_t count = reader_u32(&reader);
    *stated = reader_string(&reader);
    struct reader members = reader_of(reader_string(&reader));
    *is_locked = !reader.failed && !slice_is(cipher, "none");
    (void)reader_u64(&members); /* two check numbers */
    struct slice type = reader_string(&members);
    if (*is_locked || members.failed || count != 1)
        return NULL;

    if (slice_is(type, "ssh-rsa"))
        return build(NULL, SLICE(""), (const char *[]){"n", "e", "d", NULL}, &members);
    (void)reader_string(&members);               /* Ed25519's public key, or the curve */
    struct slice next = reader_string(&members); /* its seed and the same again, or the point */
    struct slice seed = slice_take(next, ED25519_SIZE);
    if (slice_is(type, "ssh-ed25519"))
        return EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (const uint8_t *)seed.data,
                                            seed.length);
    for (size_t i = 0; i < COUNT_OF(curves); i++) {
        if (slice_is(type, curves[i].type))
            return build(curves[i].group, next, (const char *[]){"priv", NULL}, &members);
    }
    return NULL;
}

/* RFC 4251 section 5, for a positive number: a zero goes before a first bit that is set. */
static void put_mpint(struct buffer *output, const BIGNUM *number)
{
    int length = BN_num_bits(number) / 8 + 1;
    buffer_put_u32(output, (uint32_t)length);
    REQUIRE(BN_bn2binpad(number, (uint8_t *)buffer_reserve(output, (size_t)length), length) > 0);
    buffer_commit(output, (size_t)length);
}

static void put_parameter(struct buffer *output, const EVP_PKEY *key, const char *name)
{
    BIGNUM *number = NULL;
    REQUIRE(EVP_PKEY_get_bn_param(key, name, &number));
    put_mpint(output, number);
    BN_free(number);
}

/* RFC 4253 section 6.6, RFC 5656 section 3.1 and RFC 8709. False for a type that SSH lacks. */
static bool put_public_key(struct buffer *output, const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "RSA")) {
        buffer_put_string(output, SLICE("ssh-rsa"));
        put_parameter(output, key, "e");
        put_parameter(output, key, "n");
        return true;
    }
    if (EVP_PKEY_is_a(key, "ED25519"))
        buffer_put_string(output, SLICE("ssh-ed25519"));
    char group[32] = "";
    (void)EVP_PKEY_get_group_name(key, group, sizeof group, NULL);
    for (size_t i = 0; i < COUNT_OF(curves); i++) {
        if (strcmp(group, curves[i].group) == 0) {
            buffer_put_string(output, slice_of(curves[i].type));
            buffer_put_string(output, slice_of(strrchr(curves[i].type, '-') + 1));
        }
    }
    uint8_t point[POINT_LIMIT];
    size_t length = 0;
    /* A curve's "pub" may be compressed, which OpenSSH does not take. */
    const char *name = group[0] ? "encoded-pub-key" : "pub";
    if (!buffer_length(output) ||
        !EVP_PKEY_get_octet_string_param(key, name, point, sizeof point, &length))
        return false;
    buffer_put_string(output, slice_bytes(point, length));
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the type. */
static int note_passphrase(char *answer, int size, int is_writing, void *is_locked)
{
    (void)answer, (void)size, (void)is_writing;
    *(bool *)is_locked = true;
    return -1;
}

static EVP_PKEY *read_pem(struct slice pem, struct buffer *public_key, bool *is_locked)
{
    BIO *input = pem.length ? BIO_new_mem_buf(pem.data, (int)pem.length) : NULL;
    EVP_PKEY *key = NULL;
    uint8_t *bytes = NULL;
    long length = 0;
    struct slice stated = {0};
    if (input && !slice_starts_with(pem, SLICE("-----BEGIN " OPENSSH_LABEL))) {
        key = PEM_read_bio_PrivateKey(input, NULL, note_passphrase, is_locked);
    } else if (input && PEM_bytes_read_bio(&bytes, &length, NULL, OPENSSH_LABEL, input,
                                           note_passphrase, is_locked)) {
        key = read_openssh(slice_bytes(bytes, (size_t)length), &stated, is_locked);
    }
    /* OpenSSH's format has no checksum, but has the public key twice. */
    if (key && (!put_public_key(public_key, key) ||
                (bytes && !slice_equal(stated, buffer_slice(public_key))))) {
        EVP_PKEY_free(key);
        key = NULL;
    }
    OPENSSL_clear_free(bytes, (size_t)length);
    BIO_free(input);
    return key;
}

EVP_PKEY *private_key_parse(struct slice text, struct buffer *public_key, struct error *error)
{
    SCOPED(buffer_free) struct buffer pem = {0};
    tidy(text, &pem);
    bool is_locked = false;
    EVP_PKEY *key = read_pem(buffer_slice(&pem), public_key, &is_locked);
    if (!key) {
        error_format(error, "%s", describe_failure(text, is_locked));
    } else if (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) < RSA_BITS_MINIMUM) {
        error_format(error, "this RSA key has under %d bits; make a new key with ssh-keygen",
                     RSA_BITS_MINIMUM);
        EVP_PKEY_free(key);
        key = NULL;
    }
    return key;
}

/* RFC 5656 section 3.1.2. */
static void put_ecdsa(struct buffer *output, const uint8_t *der, size_t length)
{
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)length);
    REQUIRE(pair);
    put_mpint(output, ECDSA_SIG_get0_r(pair));
    put_mpint(output, ECDSA_SIG_get0_s(pair));
    ECDSA_SIG_free(pair);
}

static const char *digest_of(struct slice algorithm)
{
    if (slice_is(algorithm, "ssh-ed25519"))
        return NULL;
    if (slice_ends_with(algorithm, SLICE("256")))
        return "SHA256";
    return slice_ends_with(algorithm, SLICE("384")) ? "SHA384" : "SHA512";
}

bool private_key_sign(EVP_PKEY *key, struct slice algorithm, struct slice data,
                      struct buffer *signature)
{
    size_t length = (size_t)EVP_PKEY_get_size(key);
    uint8_t *raw = allocate(length);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        context &&
        EVP_DigestSignInit_ex(context, NULL, digest_of(algorithm), NULL, NULL, key, NULL) == 1 &&
        EVP_DigestSign(context, raw, &length, (const uint8_t *)data.data, data.length) == 1;
    /* A damaged key signs too, and git would store the result. */
    ok = ok && EVP_MD_CTX_reset(context) &&
         EVP_DigestVerifyInit_ex(context, NULL, digest_of(algorithm), NULL, NULL, key, NULL) == 1 &&
         EVP_DigestVerify(context, raw, length, (const uint8_t *)data.data, data.length) == 1;
    buffer_put_string(signature, algorithm);
    size_t begun = buffer_begin_string(signature);
    if (ok && EVP_PKEY_is_a(key, "EC"))
        put_ecdsa(signature, raw, length);
    else if (ok)
        buffer_append(signature, slice_bytes(raw, length));
    buffer_end_string(signature, begun);
    EVP_MD_CTX_free(context);
    free(raw);
    return ok;
}
