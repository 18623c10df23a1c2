#include <ftw.h>
#include <glob.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "credentials/ca/internal.h"
#include "credentials/ca/stored.h"
#include "ipc/mint.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/net/bundle.h"
#include "tests/unit/support/namespace.h"
#include "tests/unit/support/unit.h"

#define KEY "state/ca/key.pem"
#define CERTIFICATE "state/ca/certificate.pem"
#define LABEL "a123456789b123456789c123456789d123456789e123456789f123456789"

static char *folder;
static struct error error;
static struct authority_files files;
static struct authority *authority;
static EVP_PKEY *leaf_key;
static unsigned char point[65];

static int set_up(void **state UNUSED)
{
    folder = copy_string("/tmp/keyhole-test-XXXXXX");
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
    REQUIRE(authority_files_open("state", true, &files, &error));
    authority = authority_load(&files, &error);
    return authority ? 0 : -1;
}

static X509 *read_root(void)
{
    certificate_chain *chain = format_read_chain(files.certificate, false, &error);
    X509 *root = sk_X509_shift(chain);
    chain_free(chain);
    return root;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *walk UNUSED)
{
    return remove(path);
}

static int tear_down(void **state UNUSED)
{
    authority_free(authority);
    authority_files_close(&files);
    int result = nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return result;
}

static struct buffer contents_of(const char *path)
{
    struct buffer contents = {0};
    assert_true(file_read(path, 1 << 20, &contents, &error));
    return contents;
}

static X509 *mint(const char *host)
{
    struct buffer der = {0};
    struct error cause;
    if (!authority_mint(authority, slice_of(host), slice_bytes(point, sizeof point), &der, &cause))
        fatal("%s: %s", host, cause.message);
    const unsigned char *cursor = (const unsigned char *)der.data;
    X509 *leaf = d2i_X509(NULL, &cursor, (long)der.end);
    buffer_free(&der);
    REQUIRE(leaf);
    return leaf;
}

static int verify_strictly(X509 *leaf, const char *name, const char *address)
{
    X509 *root = read_root();
    X509_STORE *store = X509_STORE_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_set_flags(store, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_STORE_set_purpose(store, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM *wanted = X509_STORE_get0_param(store);
    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    assert_true(address ? X509_VERIFY_PARAM_set1_ip_asc(wanted, address)
                        : X509_VERIFY_PARAM_set1_host(wanted, name, 0));
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    assert_true(X509_STORE_CTX_init(context, store, leaf, NULL));
    int result = X509_verify_cert(context) == 1 ? X509_V_OK : X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    X509_free(root);
    return result;
}

static void leaves_verify_strictly_for_their_host_alone(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"api.example.com"},
        {"under_score.example.com"},
        {"single"},
        {"1.2.3.example"},
        {LABEL "." LABEL ".test"},
        {LABEL "." LABEL "." LABEL "." LABEL ".abcd.test"},
        {"192.0.2.1", "192.0.2.1"},
        {"[2001:db8::1]", "2001:db8::1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        X509 *leaf = mint(cases[i][0]);
        assert_int_equal(verify_strictly(leaf, cases[i][0], cases[i][1]), X509_V_OK);
        assert_int_equal(verify_strictly(leaf, "other.test", NULL), X509_V_ERR_HOSTNAME_MISMATCH);
        X509_free(leaf);
    }
}

static void leaf_is_a_short_lived_server_certificate(void **state UNUSED)
{
    X509 *leaf = mint("a.test");
    X509 *again = mint("a.test");
    assert_int_equal(X509_check_private_key(leaf, leaf_key), 1);
    assert_int_equal(X509_check_ca(leaf), 0);
    assert_int_equal(X509_get_key_usage(leaf), KU_DIGITAL_SIGNATURE);
    assert_int_equal(X509_get_extended_key_usage(leaf), XKU_SSL_SERVER);
    assert_non_null(X509_get0_subject_key_id(leaf));
    assert_non_null(X509_get0_authority_key_id(leaf));
    assert_int_equal(ASN1_STRING_type(X509_get0_serialNumber(leaf)), V_ASN1_INTEGER);
    assert_true(ASN1_INTEGER_cmp(X509_get0_serialNumber(leaf), X509_get0_serialNumber(again)));
    time_t now = time(NULL);
    assert_true(ASN1_TIME_cmp_time_t(X509_get0_notBefore(leaf), now - 3600) < 0);
    assert_true(ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf), now + LEAF_LIFETIME + 1) <= 0);
    X509_free(again);
    X509_free(leaf);
}

static void bad_hosts_and_keys_are_refused(void **state UNUSED)
{
    static const struct slice hosts[] = {
        SLICE_INIT(""),
        SLICE_INIT("*.test"),
        SLICE_INIT("A.test"),
        SLICE_INIT("a..test"),
        SLICE_INIT(".test"),
        SLICE_INIT("a.test."),
        SLICE_INIT("a.test,DNS:b.test"),
        SLICE_INIT("a.test\0.b.test"),
        SLICE_INIT("192.0.2.1\0"),
        SLICE_INIT("192.0.2.01"),
        SLICE_INIT("::1"),
        SLICE_INIT("[]"),
        SLICE_INIT("[192.0.2.1]"),
        SLICE_INIT(LABEL "." LABEL "." LABEL "." LABEL ".abcde.test"),
    };
    struct buffer leaf = {0};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_false(authority_mint(authority, hosts[i], slice_bytes(point, 65), &leaf, &error));

    unsigned char off_curve[65];
    unsigned char hybrid[65];
    memcpy(off_curve, point, 65);
    memcpy(hybrid, point, 65);
    off_curve[64] ^= 1;
    hybrid[0] = POINT_CONVERSION_HYBRID | (point[64] & 1);
    const struct slice keys[] = {{0},
                                 SLICE("\0"),
                                 slice_bytes(point, 64),
                                 slice_bytes(off_curve, 65),
                                 slice_bytes(hybrid, 65)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_false(authority_mint(authority, SLICE("a.test"), keys[i], &leaf, &error));
    assert_int_equal(buffer_length(&leaf), 0);
}

static void stored_files_are_private(void **state UNUSED)
{
    const char *const paths[] = {"state", "state/ca", KEY, CERTIFICATE};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        assert_int_equal(stat(paths[i], &status), 0);
        assert_int_equal(status.st_mode & 0777, S_ISDIR(status.st_mode) ? 0700 : 0600);
    }
}

static void open_and_send_certificate(int channel)
{
    struct buffer pem = {0};
    bool ok = authority_files_open("raced", true, &files, &error) &&
              authority_files_read_certificate(&files, &pem, &error) &&
              descriptor_write_all(channel, buffer_slice(&pem), &error);
    _exit(!ok);
}

static void racing_callers_get_one_authority(void **state UNUSED)
{
    enum {
        RACERS = 6
    };
    int channel[2];
    assert_int_equal(pipe(channel), 0);
    for (int i = 0; i < RACERS; i++) {
        if (fork() == 0)
            open_and_send_certificate(channel[1]);
    }
    close(channel[1]);
    struct buffer all = {0};
    assert_true(descriptor_read_all(channel[0], 1 << 20, &all, &error));
    close(channel[0]);
    struct buffer stored = contents_of("raced/ca/certificate.pem");
    assert_true(slice_starts_with(buffer_slice(&stored), SLICE("keyhole-ca 1\n-----BEGIN")));
    buffer_consume(&stored, strlen("keyhole-ca 1\n"));
    for (int i = 0; i < RACERS; i++) {
        assert_true(wait(NULL) > 0);
        assert_true(slice_starts_with(buffer_slice(&all), buffer_slice(&stored)));
        buffer_consume(&all, buffer_length(&stored));
    }
    glob_t entries;
    assert_int_equal(glob("raced/*", 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);
    globfree(&entries);
    buffer_free(&stored);
    buffer_free(&all);
}

/* Frees `contents`, and restores the file afterwards. */
static void expect_refused(const char *path, struct buffer contents, const char *message)
{
    struct buffer original = contents_of(path);
    assert_true(file_replace(path, buffer_slice(&contents), 0600, &error));
    struct authority_files opened;
    assert_false(authority_files_open("state", true, &opened, &error));
    if (!strstr(error.message, message) || !strstr(error.message, "state/ca"))
        fail_msg("got \"%s\", expected \"%s\"", error.message, message);
    assert_int_equal(opened.key, -1);
    struct buffer after = contents_of(path);
    assert_true(slice_equal(buffer_slice(&after), buffer_slice(&contents)));
    assert_true(file_replace(path, buffer_slice(&original), 0600, &error));
    buffer_free(&after);
    buffer_free(&original);
    buffer_free(&contents);
}

static void damaged_or_newer_files_are_refused_and_kept(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"", "damaged"},
        {"keyhole-ca 1", "damaged"},
        {"keyhole-ca 1\n-----BEGIN CERTIFICATE-----\nMIIB", "damaged"},
        {"keyhole-ca one\n", "first line"},
        {"keyhole-ca 2\n", "newer keyhole"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct buffer contents = {0};
        buffer_append(&contents, slice_of(cases[i / 2][0]));
        expect_refused(i % 2 ? KEY : CERTIFICATE, contents, cases[i / 2][1]);
    }
    struct authority_files opened;
    assert_int_equal(unlink(KEY), 0);
    assert_false(authority_files_open("state", true, &opened, &error));
    assert_int_equal(access(KEY, F_OK), -1);
}

static struct buffer redated(long start, long end, EVP_PKEY *signer)
{
    X509 *root = read_root();
    X509_gmtime_adj(X509_getm_notBefore(root), start);
    X509_gmtime_adj(X509_getm_notAfter(root), end);
    assert_true(X509_sign(root, signer, EVP_sha256()) > 0);
    struct buffer contents = {0};
    assert_true(format_write_certificate(root, &contents, &error));
    X509_free(root);
    return contents;
}

static void mismatched_or_expired_authority_is_refused_and_kept(void **state UNUSED)
{
    struct buffer other = {0};
    assert_true(format_write_key(leaf_key, &other, &error));
    expect_refused(KEY, other, "does not match");
    EVP_PKEY *key = format_read_key(files.key, false, &error);
    expect_refused(CERTIFICATE, redated(-7200, -3600, key), "expired");
    expect_refused(CERTIFICATE, redated(3600, 7200, key), "not valid yet");
    expect_refused(CERTIFICATE, redated(-3600, 3600, leaf_key), "signature");
    EVP_PKEY_free(key);
}

static pthread_barrier_t barrier;

static void *mint_several(void *argument UNUSED)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 20; i++)
        X509_free(mint("a.test"));
    return NULL;
}

static void mint_confined(const void *argument UNUSED)
{
    pthread_t threads[3];
    pthread_barrier_init(&barrier, NULL, COUNT_OF(threads) + 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, mint_several, NULL), 0);
    pthread_barrier_wait(&barrier);
    assert_true(confine_system_calls(CONFINE_KEY_HOLDER, &error));
    authority = authority_load(&files, &error);
    assert_non_null(authority);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(verify_strictly(mint("a.test"), "a.test", NULL), X509_V_OK);
}

static void ephemeral_authority_serves_successive_confined_brokers(void **state UNUSED)
{
    authority_files_close(&files);
    struct forked maker;
    struct buffer given = {0};
    struct buffer encoded_anew = {0};
    assert_true(authority_files_begin_ephemeral(&files, &maker, &error));
    assert_true(authority_files_finish_ephemeral(&files, &maker, &given, &error));
    assert_true(authority_files_read_certificate(&files, &encoded_anew, &error));
    assert_slice(buffer_slice(&given), buffer_string(&encoded_anew));
    buffer_free(&encoded_anew);
    buffer_free(&given);
    assert_int_equal(write(files.key, "x", 1), -1);
    assert_int_equal(write(files.certificate, "x", 1), -1);
    assert_int_equal(status_of_child(mint_confined, NULL), 0);
    assert_int_equal(status_of_child(mint_confined, NULL), 0);
}

static void make_bundle(const void *argument UNUSED)
{
    namespace_enter();
    assert_int_equal(mount("none", "/etc", "tmpfs", 0, NULL), 0);
    assert_true(folder_make("/etc/ssl", &error));
    assert_true(file_replace("/etc/ssl/cert.pem", SLICE("system\n"), 0600, &error));
    setenv("SSL_CERT_FILE", CERTIFICATE, 1);
    struct buffer bundle = {0};
    assert_true(bundle_make(SLICE("ours"), &bundle, &error));
    assert_slice(buffer_slice(&bundle), "ours\nsystem\n");
}

static void bundle_is_ours_then_the_systems_whatever_the_environment(void **state UNUSED)
{
    assert_int_equal(status_of_child(make_bundle, NULL), 0);
}

#define AUTHORITY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    leaf_key = EVP_EC_gen("P-256");
    REQUIRE(EVP_PKEY_get_octet_string_param(leaf_key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, point,
                                            sizeof point, NULL));
    const struct CMUnitTest tests[] = {
        AUTHORITY_TEST(leaves_verify_strictly_for_their_host_alone),
        AUTHORITY_TEST(leaf_is_a_short_lived_server_certificate),
        AUTHORITY_TEST(bad_hosts_and_keys_are_refused),
        AUTHORITY_TEST(stored_files_are_private),
        AUTHORITY_TEST(racing_callers_get_one_authority),
        AUTHORITY_TEST(damaged_or_newer_files_are_refused_and_kept),
        AUTHORITY_TEST(mismatched_or_expired_authority_is_refused_and_kept),
        AUTHORITY_TEST(ephemeral_authority_serves_successive_confined_brokers),
        AUTHORITY_TEST(bundle_is_ours_then_the_systems_whatever_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
