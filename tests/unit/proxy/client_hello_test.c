#include "proxy/client_hello.h"

#include <openssl/ssl.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

#define NAME_AB "\0\0\0\7\0\5\0\0\2ab"

/* A hello with these extensions, in records of at most `record_size` bytes. */
static struct buffer make_hello(struct slice extensions, size_t record_size)
{
    static const char version_and_random[34] = {3, 3};
    struct slice offers = SLICE("\0\0\2\x13\1\1\0");
    struct buffer message = {0};
    struct buffer records = {0};
    buffer_put_u8(&message, 1);
    buffer_put_number(&message, sizeof version_and_random + offers.length + 2 + extensions.length,
                      3);
    buffer_append(&message, slice_bytes(version_and_random, sizeof version_and_random));
    buffer_append(&message, offers);
    buffer_put_u16(&message, (uint16_t)extensions.length);
    buffer_append(&message, extensions);
    while (buffer_length(&message)) {
        struct slice part = slice_take(buffer_slice(&message), record_size);
        buffer_append(&records, SLICE("\x16\3\1"));
        buffer_put_u16(&records, (uint16_t)part.length);
        buffer_append(&records, part);
        buffer_consume(&message, part.length);
    }
    buffer_free(&message);
    return records;
}

/* A null name expects a malformed hello. */
static void expect_name(struct slice input, const char *name)
{
    struct client_hello hello;
    assert_int_equal(client_hello_parse(input, &hello),
                     name ? CLIENT_HELLO_COMPLETE : CLIENT_HELLO_MALFORMED);
    assert_slice(slice_bytes(hello.server_name, hello.server_name_length), name ? name : "");
}

static void finds_the_name_that_openssl_sends(UNUSED void **state)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(client, "API.example.com");
    assert_int_equal(SSL_get_error(client, SSL_connect(client)), SSL_ERROR_WANT_READ);
    char *data = NULL;
    size_t length = (size_t)BIO_get_mem_data(SSL_get_wbio(client), &data);
    expect_name(slice_bytes(data, length), "API.example.com");
    SSL_free(client);
    SSL_CTX_free(context);
}

static void waits_for_a_hello_in_records_of_any_size(UNUSED void **state)
{
    for (size_t size = 1; size < 64; size++) {
        struct client_hello hello;
        struct buffer input = make_hello(SLICE(NAME_AB), size);
        for (size_t length = 0; length < buffer_length(&input); length++) {
            assert_int_equal(client_hello_parse(slice_bytes(input.data, length), &hello),
                             CLIENT_HELLO_INCOMPLETE);
        }
        expect_name(buffer_slice(&input), "ab");
        buffer_append(&input, SLICE("\x17\3\3\0\1x")); /* early data */
        expect_name(buffer_slice(&input), "ab");
        buffer_free(&input);
    }
}

static void takes_one_host_name_or_none(UNUSED void **state)
{
    static const struct {
        struct slice extensions;
        const char *name;
    } cases[] = {
        {SLICE_INIT(""), ""},
        {SLICE_INIT("\0\x15\0\1x" NAME_AB), "ab"},
        {SLICE_INIT(NAME_AB NAME_AB), NULL},
        {SLICE_INIT("\0\0\0\12\0\10\0\0\1a\0\0\1b"), NULL}, /* two in one list */
        {SLICE_INIT("\0\0\0\7\0\5\1\0\2ab"), NULL},         /* not a host name */
        {SLICE_INIT("\0\0\0\5\0\3\0\0\0"), NULL},           /* empty */
        {SLICE_INIT("\0\0\0\7\0\5\0\0\3ab"), NULL},         /* longer than its list */
        {SLICE_INIT(NAME_AB "\0"), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer input = make_hello(cases[i].extensions, 1000);
        expect_name(buffer_slice(&input), cases[i].name);
        buffer_free(&input);
    }
}

static void refuses_a_name_over_255_bytes(UNUSED void **state)
{
    char extension[9 + 256] = "\0\0\1\5\1\3\0\1\0";
    memset(extension + 9, 'a', 256);
    struct buffer input = make_hello(slice_bytes(extension, sizeof extension), 1000);
    expect_name(buffer_slice(&input), NULL);
    buffer_free(&input);
}

static void refuses_what_cannot_become_a_hello(UNUSED void **state)
{
    static const struct slice cases[] = {
        SLICE_INIT("G"),
        SLICE_INIT("\x16\2\0\0\1"),
        SLICE_INIT("\x16\3\1\0\0"),
        SLICE_INIT("\x16\3\1\x40\1"),
        SLICE_INIT("\x16\3\1\0\1\2"),
        SLICE_INIT("\x16\3\1\0\4\1\1\0\0"),
        SLICE_INIT("\x16\3\1\0\4\1\0\0\0"),
        SLICE_INIT("\x16\3\1\0\1\1\x17"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_name(cases[i], NULL);
}

static void record_headers_count_towards_the_limit(UNUSED void **state)
{
    static const char padding[4 + 0x2000] = "\0\x15\x20\0";
    struct buffer large_records = make_hello(slice_bytes(padding, sizeof padding), 1000);
    struct buffer tiny_records = make_hello(slice_bytes(padding, sizeof padding), 1);
    expect_name(buffer_slice(&large_records), "");
    expect_name(buffer_slice(&tiny_records), NULL);
    buffer_free(&large_records);
    buffer_free(&tiny_records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_name_that_openssl_sends),
        cmocka_unit_test(waits_for_a_hello_in_records_of_any_size),
        cmocka_unit_test(takes_one_host_name_or_none),
        cmocka_unit_test(refuses_a_name_over_255_bytes),
        cmocka_unit_test(refuses_what_cannot_become_a_hello),
        cmocka_unit_test(record_headers_count_towards_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
