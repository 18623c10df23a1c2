/*
 * NSS keeps PKCS #11 objects as the rows of an SQLite table. Each attribute has a column, named "a"
 * and its number in hex. A trusted certificate is two objects: itself, and the trust in it.
 */
#include "sandbox/files/nss_store.h"

/* The digest guards no secret, and for its sake EVP would have `run` load OpenSSL's providers. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/asn1.h>
#include <openssl/sha.h>

#include "lib/base/memory.h"
#include "sandbox/files/pem.h"
#include "sandbox/files/sqlite_file.h"

#define CLASS_CERTIFICATE SLICE("\0\0\0\1")
#define CLASS_TRUST SLICE("\xce\x53\x43\x53")
#define TYPE_X509 SLICE("\0\0\0\0")
#define TRUSTED_AS_ISSUER SLICE("\xce\x53\x43\x52")
#define NOT_TRUSTED_BY_ITSELF SLICE("\xce\x53\x43\x53")
#define YES SLICE("\1")
#define NO SLICE("\0")

enum column {
    CLASS,
    IS_STORED,
    IS_PRIVATE,
    LABEL,
    VALUE,
    CERTIFICATE_TYPE,
    ISSUER,
    SERIAL_NUMBER,
    SUBJECT,
    KEY_ID,
    FOR_SERVERS,
    FOR_CLIENTS,
    FOR_CODE,
    FOR_EMAIL,
    STEP_UP,
    SHA1_DIGEST,
    COLUMN_COUNT,
};

/* In the order above, and then those that NSS asks for beside them. */
static const char statement[] =
    "CREATE TABLE nssPublic (id, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, "
    "ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, "
    "ace5363b5, a170, ace534352)";

/* Moves past one DER element, and gives all of it. With `enter`, moves only past its header. */
static struct slice take_element(struct slice *rest, bool enter)
{
    const unsigned char *start = (const unsigned char *)rest->data;
    const unsigned char *contents = start;
    long length = 0;
    int tag = 0;
    int tag_class = 0;
    if (!rest->length ||
        ASN1_get_object(&contents, &length, &tag, &tag_class, (long)rest->length) & 0x80)
        return *rest = (struct slice){0};
    size_t header = (size_t)(contents - start);
    struct slice element = slice_take(*rest, header + (size_t)length);
    *rest = slice_drop(*rest, enter ? header : element.length);
    return element;
}

/* RFC 5280 section 4.1. */
static bool add_certificate(struct sqlite_rows *rows, struct slice der)
{
    struct slice rest = der;
    take_element(&rest, true);
    take_element(&rest, true);
    if (slice_starts_with(rest, SLICE("\xa0")))
        take_element(&rest, false); /* the version */
    struct slice serial_number = take_element(&rest, false);
    take_element(&rest, false); /* the signature's algorithm */
    struct slice issuer = take_element(&rest, false);
    take_element(&rest, false); /* the validity */
    struct slice subject = take_element(&rest, false);

    SHA_CTX hash;
    uint8_t digest[SHA_DIGEST_LENGTH];
    REQUIRE(SHA1_Init(&hash) && SHA1_Update(&hash, der.data, der.length) &&
            SHA1_Final(digest, &hash));
    const struct slice certificate[COLUMN_COUNT] = {
        [CLASS] = CLASS_CERTIFICATE,
        [IS_STORED] = YES,
        [IS_PRIVATE] = NO,
        [LABEL] = SLICE("keyhole"),
        [VALUE] = der,
        [CERTIFICATE_TYPE] = TYPE_X509,
        [ISSUER] = issuer,
        [SERIAL_NUMBER] = serial_number,
        [SUBJECT] = subject,
        [KEY_ID] = slice_bytes(digest, sizeof digest),
    };
    const struct slice trust[COLUMN_COUNT] = {
        [CLASS] = CLASS_TRUST,
        [IS_STORED] = YES,
        [IS_PRIVATE] = NO,
        [ISSUER] = issuer,
        [SERIAL_NUMBER] = serial_number,
        [FOR_SERVERS] = TRUSTED_AS_ISSUER,
        [FOR_CLIENTS] = NOT_TRUSTED_BY_ITSELF,
        [FOR_CODE] = NOT_TRUSTED_BY_ITSELF,
        [FOR_EMAIL] = NOT_TRUSTED_BY_ITSELF,
        [STEP_UP] = NO,
        [SHA1_DIGEST] = slice_bytes(digest, sizeof digest),
    };
    sqlite_rows_add(rows, certificate, COLUMN_COUNT);
    sqlite_rows_add(rows, trust, COLUMN_COUNT);
    return subject.length > 0;
}

bool nss_store_make(struct slice bundle_pem, struct buffer *store, struct error *error)
{
    SCOPED(sqlite_rows_free) struct sqlite_rows rows = {0};
    SCOPED(buffer_free) struct buffer der = {0};
    while (pem_next_certificate(&bundle_pem, &der)) {
        if (!add_certificate(&rows, buffer_slice(&der)))
            return error_set(error, "cannot make Chromium's trust store: a certificate is broken");
    }
    return sqlite_file_make("nssPublic", statement, &rows, store) ||
           error_set(error, "cannot make Chromium's trust store: the CA's certificates are over "
                            "32 KiB");
}
