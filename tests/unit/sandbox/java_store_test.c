#include "sandbox/files/java_store.h"

#include <openssl/pem.h>

#include "lib/base/reader.h"
#include "lib/net/bundle.h"
#include "tests/unit/support/unit.h"

#define BLOCK(lines) "-----BEGIN CERTIFICATE-----\n" lines "\n-----END CERTIFICATE-----\n"

/* The certificates that the store made from `pem` holds, each followed by a comma. */
static void list_store(struct slice pem, struct buffer *list)
{
    struct error error;
    struct buffer store = {0};
    assert_true(java_store_make(pem, &store, &error));
    struct reader reader = reader_of(buffer_slice(&store));
    assert_int_equal(reader_u32(&reader), 0xfeedfeed);
    assert_int_equal(reader_u32(&reader), 2);
    for (uint32_t count = reader_u32(&reader); count; count--) {
        assert_int_equal(reader_u32(&reader), 2);
        reader_bytes(&reader, reader_u16(&reader)); /* the alias */
        reader_u64(&reader);
        assert_slice(reader_bytes(&reader, reader_u16(&reader)), "X.509");
        buffer_append(list, reader_string(&reader));
        buffer_put_u8(list, ',');
    }
    reader_bytes(&reader, SHA_DIGEST_LENGTH);
    assert_true(reader_done(&reader));
    buffer_free(&store);
}

static void each_whole_certificate_is_taken_and_nothing_else(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {BLOCK("YWJj") BLOCK("YWI=") BLOCK("YQ=="), "abc,ab,a,"},
        {"# a comment\n" BLOCK("YW \r\nJjY\r\nQ==\r") "more", "abca,"},
        {BLOCK("") BLOCK("==") BLOCK("YW!j") BLOCK("YWJ") BLOCK("YQ=="), "a,"},
        {"-----BEGIN PRIVATE KEY-----\nYWJj\n-----END PRIVATE KEY-----\n" BLOCK("YQ=="), "a,"},
        {BLOCK("YQ==") "-----BEGIN CERTIFICATE-----\nYWJj\n", "a,"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct buffer list = {0};
        list_store(slice_of(cases[i][0]), &list);
        assert_slice(buffer_slice(&list), cases[i][1]);
        buffer_free(&list);
    }
}

static void the_systems_roots_are_as_openssl_decodes_them(void **state UNUSED)
{
    struct error error;
    struct buffer pem = {0};
    assert_true(bundle_make(SLICE(BLOCK("YQ==")), &pem, &error));
    struct buffer expected = {0};
    BIO *input = BIO_new_mem_buf(buffer_string(&pem), -1);
    unsigned char *der = NULL;
    long length = 0;
    while (PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509, input, NULL, NULL)) {
        buffer_append(&expected, slice_bytes(der, (size_t)length));
        buffer_put_u8(&expected, ',');
        OPENSSL_free(der);
    }
    BIO_free(input);

    struct buffer list = {0};
    list_store(buffer_slice(&pem), &list);
    assert_true(slice_equal(buffer_slice(&list), buffer_slice(&expected)));
    buffer_free(&list);
    buffer_free(&expected);
    buffer_free(&pem);
}

static void a_bundle_with_no_certificate_is_refused(void **state UNUSED)
{
    struct error error;
    struct buffer store = {0};
    assert_false(java_store_make(SLICE(BLOCK("")), &store, &error));
    buffer_free(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_whole_certificate_is_taken_and_nothing_else),
        cmocka_unit_test(the_systems_roots_are_as_openssl_decodes_them),
        cmocka_unit_test(a_bundle_with_no_certificate_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
