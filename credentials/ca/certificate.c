/* Builds and signs the two kinds of certificate. */
#include <arpa/inet.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "credentials/ca/internal.h"
#include "ipc/mint.h"
#include "lib/base/encoding.h"

enum {
    ROOT_LIFETIME = 10 * 365 * 24 * 60 * 60,
    BACKDATING = 24 * 60 * 60, /* for clients whose clock is behind */
    SERIAL_BITS = 127,
    POINT_SIZE = 65,
    NAME_LIMIT = 253,
    COMMON_NAME_LIMIT = 64, /* RFC 5280 appendix A.1 */
};

void error_format_openssl(struct error *error, const char *action)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    error_format(error, "%s: %s", action, reason ? reason : "OpenSSL gave no reason");
    ERR_clear_error();
}

/* RFC 5280 section 4.1.2.2: positive, and at most 20 octets. */
static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool ok = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return ok;
}

static bool add_to_name(X509_NAME *name, int attribute, struct slice value)
{
    return X509_NAME_add_entry_by_NID(name, attribute, MBSTRING_ASC,
                                      (const unsigned char *)value.data, (int)value.length, -1, 0);
}

/* Clients match the alternative name, so a common name that does not fit is left out. */
static bool set_subject(X509 *certificate, struct slice common_name)
{
    X509_NAME *name = X509_NAME_new();
    bool ok = name && add_to_name(name, NID_organizationName, SLICE("keyhole")) &&
              (!common_name.length || common_name.length > COMMON_NAME_LIMIT ||
               add_to_name(name, NID_commonName, common_name)) &&
              X509_set_subject_name(certificate, name);
    X509_NAME_free(name);
    return ok;
}

static bool set_basics(X509 *certificate, struct slice common_name, long lifetime)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATING) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime) &&
           set_subject(certificate, common_name);
}

/* `value` is in OpenSSL's configuration language, so it is never made from input. */
static bool add_extension(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, kind, value);
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

/* RFC 5480 section 2. X509_set_pubkey() would encode and decode the key, at many times the cost. */
static bool set_public_key(X509 *certificate, struct slice point)
{
    unsigned char *copy = OPENSSL_memdup(point.data, point.length);
    /* OpenSSL 4 returns this as const, and has no other way to set a key from its bytes. */
    X509_PUBKEY *key = (X509_PUBKEY *)X509_get_X509_PUBKEY(certificate);
    if (copy && X509_PUBKEY_set0_param(key, OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                       OBJ_nid2obj(NID_X9_62_prime256v1), copy, (int)point.length))
        return true;
    OPENSSL_free(copy);
    return false;
}

X509 *certificate_make_root(EVP_PKEY *key, struct error *error)
{
    /* Clients find an issuer by name, and one client may trust several installations. */
    unsigned char tag[8] = {0};
    bool ok = RAND_bytes(tag, sizeof tag) == 1;
    struct buffer name = {0};
    buffer_append(&name, SLICE("keyhole CA "));
    encode_hex(&name, slice_bytes(tag, sizeof tag));

    uint8_t point[POINT_SIZE];
    size_t length = 0;
    ok = ok &&
         EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point,
                                         &length) &&
         length == sizeof point;

    X509 *root = X509_new();
    ok = ok && root && set_basics(root, buffer_slice(&name), ROOT_LIFETIME) &&
         X509_set_issuer_name(root, X509_get_subject_name(root)) &&
         set_public_key(root, slice_bytes(point, length)) &&
         add_extension(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
         add_extension(root, root, NID_key_usage, "critical,keyCertSign,cRLSign") &&
         add_extension(root, root, NID_subject_key_identifier, "hash") &&
         X509_sign(root, key, EVP_sha256()) > 0;
    buffer_free(&name);
    if (ok)
        return root;
    error_format_openssl(error, "cannot make the CA's certificate");
    X509_free(root);
    return NULL;
}

static bool is_canonical_name(struct slice host)
{
    bool label_is_empty = true;
    bool label_is_number = true;
    for (size_t i = 0; i < host.length; i++) {
        char c = host.data[i];
        bool is_word = (c >= 'a' && c <= 'z') || c == '-' || c == '_';
        if (c == '.' ? label_is_empty : !is_word && !ascii_is_digit(c))
            return false;
        label_is_empty = c == '.';
        label_is_number = label_is_empty || (label_is_number && !is_word);
    }
    return !label_is_number && host.length <= NAME_LIMIT;
}

/* The length of the address that the host spells, or 0 if it spells none. */
static size_t parse_literal(struct slice host, unsigned char address[16])
{
    bool bracketed = slice_starts_with(host, SLICE("[")) && slice_ends_with(host, SLICE("]"));
    if (bracketed)
        host = slice_take(slice_drop(host, 1), host.length - 2);
    char text[INET6_ADDRSTRLEN];
    if (slice_has(host, '\0') || !slice_to_string(host, text, sizeof text) ||
        inet_pton(bracketed ? AF_INET6 : AF_INET, text, address) != 1)
        return 0;
    return bracketed ? 16 : 4;
}

static bool add_alternative_name(GENERAL_NAMES *names, int type, struct slice value)
{
    ASN1_STRING *string = type == GEN_DNS ? ASN1_IA5STRING_new() : ASN1_OCTET_STRING_new();
    GENERAL_NAME *name = GENERAL_NAME_new();
    if (name && string && ASN1_STRING_set(string, value.data, (int)value.length) &&
        sk_GENERAL_NAME_push(names, name) > 0) {
        GENERAL_NAME_set0_value(name, type, string);
        return true;
    }
    GENERAL_NAME_free(name);
    ASN1_STRING_free(string);
    return false;
}

/*
 * A client that dialled an IPv4 address may have written it as [::ffff:a.b.c.d], so that form is
 * named too, unless name constraints might forbid it.
 */
static bool add_alternative_names(X509 *leaf, const certificate_chain *chain, struct slice host,
                                  struct slice address)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names && (address.length ? add_alternative_name(names, GEN_IPADD, address)
                                       : add_alternative_name(names, GEN_DNS, host));
    if (ok && address.length == 4 && !chain_has_name_constraints(chain)) {
        unsigned char mapped[16] = {[10] = 0xff, 0xff};
        memcpy(&mapped[12], address.data, address.length);
        ok = add_alternative_name(names, GEN_IPADD, slice_bytes(mapped, sizeof mapped));
    }
    ok = ok && X509_add1_ext_i2d(leaf, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(names);
    return ok;
}

static bool is_p256_point(struct slice bytes)
{
    if (bytes.length != POINT_SIZE || bytes.data[0] != POINT_CONVERSION_UNCOMPRESSED)
        return false;
    EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = group ? EC_POINT_new(group) : NULL;
    /* Decoding includes the check that the point is on the curve. */
    bool ok = point &&
              EC_POINT_oct2point(group, point, (const unsigned char *)bytes.data, POINT_SIZE, NULL);
    EC_POINT_free(point);
    EC_GROUP_free(group);
    ERR_clear_error();
    return ok;
}

static bool add_leaf_extensions(X509 *leaf, X509 *issuer)
{
    const ASN1_OCTET_STRING *issuer_id = X509_get0_subject_key_id(issuer);
    AUTHORITY_KEYID identifier = {.keyid = ASN1_OCTET_STRING_dup(issuer_id)};
    bool ok = (!issuer_id || identifier.keyid) &&
              add_extension(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
              add_extension(leaf, issuer, NID_key_usage, "critical,digitalSignature") &&
              add_extension(leaf, issuer, NID_ext_key_usage, "serverAuth") &&
              add_extension(leaf, issuer, NID_subject_key_identifier, "hash") &&
              (!issuer_id || X509_add1_ext_i2d(leaf, NID_authority_key_identifier, &identifier, 0,
                                               X509V3_ADD_DEFAULT) == 1);
    ASN1_OCTET_STRING_free(identifier.keyid);
    return ok;
}

static bool end_with_issuers(X509 *leaf, const certificate_chain *chain)
{
    const ASN1_TIME *end = X509_get0_notAfter(chain_shortest_lived(chain));
    return ASN1_TIME_compare(X509_get0_notAfter(leaf), end) <= 0 || X509_set1_notAfter(leaf, end);
}

X509 *certificate_make_leaf(const certificate_chain *chain, EVP_PKEY *issuer_key, struct slice host,
                            struct slice public_key, struct error *error)
{
    unsigned char bytes[16];
    struct slice address = slice_bytes(bytes, parse_literal(host, bytes));
    if (!address.length && !is_canonical_name(host)) {
        error_format(error, "cannot mint a certificate: the host is not canonical");
        return NULL;
    }
    if (!is_p256_point(public_key)) {
        error_format(error, "cannot mint a certificate: the key is not a P-256 point");
        return NULL;
    }
    /* OpenSSL would take an address in the common name for a DNS name, and constrain it as one. */
    struct slice common_name =
        address.length && chain_has_name_constraints(chain) ? SLICE("") : host;
    X509 *issuer = sk_X509_value(chain, 0);
    X509 *leaf = X509_new();
    if (leaf && set_basics(leaf, common_name, LEAF_LIFETIME) && end_with_issuers(leaf, chain) &&
        X509_set_issuer_name(leaf, X509_get_subject_name(issuer)) &&
        set_public_key(leaf, public_key) && add_leaf_extensions(leaf, issuer) &&
        add_alternative_names(leaf, chain, host, address) &&
        X509_sign(leaf, issuer_key, EVP_sha256()) > 0)
        return leaf;
    error_format_openssl(error, "cannot mint a certificate");
    X509_free(leaf);
    return NULL;
}
