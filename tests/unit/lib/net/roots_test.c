#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/net/bundle.h"
#include "tests/unit/support/unit.h"

#define BLOCK(base64) "-----BEGIN CERTIFICATE-----\n" base64 "\n-----END CERTIFICATE-----\n"

/* A root, and a leaf that spells its issuer's name in a way of its own. */
struct family {
    struct buffer pem;
    X509 *leaf;
};

static struct family first, second, namesake;

static void set_name(X509 *certificate, int (*set)(X509 *, const X509_NAME *), const char *text)
{
    X509_NAME *name = X509_NAME_new();
    assert_true(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)text,
                                           -1, -1, 0));
    assert_true(set(certificate, name));
    X509_NAME_free(name);
}

static int count_loaded(X509_STORE *store)
{
    STACK_OF(X509) *certificates = X509_STORE_get1_all_certs(store);
    int count = sk_X509_num(certificates);
    sk_X509_pop_free(certificates, X509_free);
    return count;
}

static X509 *issue(const char *subject, const char *issuer, EVP_PKEY *key, const char *constraints)
{
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    set_name(certificate, X509_set_subject_name, subject);
    set_name(certificate, X509_set_issuer_name, issuer);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    const char *extensions[][2] = {{"basicConstraints", constraints},
                                   {"subjectKeyIdentifier", "hash"},
                                   {"authorityKeyIdentifier", "keyid:always"}};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        X509_EXTENSION *made = X509V3_EXT_nconf(NULL, &context, extensions[i][0], extensions[i][1]);
        assert_true(X509_add_ext(certificate, made, -1));
        X509_EXTENSION_free(made);
    }
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    return certificate;
}

static struct family make_family(const char *name, const char *spelling)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *root = issue(name, name, key, "CA:TRUE");
    struct family family = {.leaf = issue("leaf", spelling, key, "CA:FALSE")};
    BIO *memory = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(memory, root);
    char *data = NULL;
    long length = BIO_get_mem_data(memory, &data);
    buffer_append(&family.pem, slice_bytes(data, (size_t)length));
    BIO_free(memory);
    X509_free(root);
    EVP_PKEY_free(key);
    return family;
}

static bool trusts(X509_STORE *store, const struct family *family)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    assert_true(X509_STORE_CTX_init(context, store, family->leaf, NULL));
    bool trusted = X509_verify_cert(context) == 1;
    X509_STORE_CTX_free(context);
    assert_true(!trusted || ERR_peek_error() == 0);
    ERR_clear_error();
    return trusted;
}

static void only_named_roots_are_loaded_and_damage_is_skipped(void **state UNUSED)
{
    struct error error;
    struct buffer system = {0};
    buffer_printf(&system, "# text\n" BLOCK("!!!!") "%s" BLOCK("MIIB") "%s-----BEGIN CERT",
                  buffer_string(&first.pem), buffer_string(&second.pem));
    X509_STORE *store = roots_new(buffer_slice(&system), SLICE(""), &error);
    assert_int_equal(count_loaded(store), 0);
    assert_true(trusts(store, &second));
    assert_int_equal(count_loaded(store), 1);
    assert_true(trusts(store, &second));
    assert_true(trusts(store, &first));
    assert_false(trusts(store, &namesake));
    X509_STORE_free(store);
    buffer_free(&system);
}

static void extra_root_does_not_hide_a_system_root_of_its_name(void **state UNUSED)
{
    struct error error;
    X509_STORE *store = roots_new(buffer_slice(&first.pem), buffer_slice(&namesake.pem), &error);
    assert_true(trusts(store, &namesake));
    assert_true(trusts(store, &first));
    assert_false(trusts(store, &second));
    X509_STORE_free(store);
}

static void no_roots_trust_nothing(void **state UNUSED)
{
    struct error error;
    X509_STORE *store = roots_new((struct slice){0}, (struct slice){0}, &error);
    assert_false(trusts(store, &first));
    X509_STORE_free(store);
}

static void bad_extra_is_an_error(void **state UNUSED)
{
    struct error error;
    assert_null(roots_new(SLICE(""), SLICE("text\n"), &error));
    assert_non_null(strstr(error.message, "no PEM certificate"));
    static const char *const damage[] = {BLOCK("!!!!"), BLOCK("MIIB"),
                                         "-----BEGIN CERTIFICATE-----\nMIIB\n"};
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        struct buffer extra = {0};
        buffer_printf(&extra, "%s%s", buffer_string(&first.pem), damage[i]);
        assert_null(roots_new(SLICE(""), buffer_slice(&extra), &error));
        assert_non_null(strstr(error.message, "damaged"));
        buffer_free(&extra);
    }
}

int main(void)
{
    first = make_family("First", "First");
    second = make_family("Second Root", "second  ROOT");
    namesake = make_family("First", "First");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_named_roots_are_loaded_and_damage_is_skipped),
        cmocka_unit_test(extra_root_does_not_hide_a_system_root_of_its_name),
        cmocka_unit_test(no_roots_trust_nothing),
        cmocka_unit_test(bad_extra_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
