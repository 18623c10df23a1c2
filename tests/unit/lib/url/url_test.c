#include "tests/unit/support/fixture.h"

static void urls_give_one_canonical_destination(void **state UNUSED)
{
    static const struct {
        const char *text;
        const char *host;
        uint16_t port;
        const char *target;
    } cases[] = {
        {"https://a.test", "a.test", 443, ""},
        {"HTTP://A_b.Test.:8080/X?y#z", "a_b.test", 8080, "/X?y"},
        {"http://a.test?@b.test/", "a.test", 80, "?@b.test/"},
        {"https://a.test#@b.test", "a.test", 443, ""},
        {"https://1.2.3.4/a//../[]|", "1.2.3.4", 443, "/a//../[]|"},
        {"https://[2001:DB8:0:0::1]:1/", "[2001:db8::1]", 1, "/"},
        {"https://1.0xg/", "1.0xg", 443, "/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        assert_int_equal(url_parse(slice_of(cases[i].text), &url), REFUSAL_NONE);
        assert_string_equal(url.destination.host, cases[i].host);
        assert_int_equal(url.destination.port, cases[i].port);
        assert_slice(url.target, cases[i].target);
    }
}

static void what_parsers_disagree_on_is_malformed(void **state UNUSED)
{
    static const char *const cases[] = {
        "",
        "a.test",
        "//a.test",
        "https:a.test",
        "https:/a.test",
        "https:///a.test",
        "ftp://a.test",
        " https://a.test",
        "https://a.test/a b",
        "https://a\t.test",
        "https://a.test\\.b.test",
        "https://a.test/\\",
        "https://a.test/\xc3\xa9",
        "https://a%2etest",
        "https://a..test",
        "https://.a.test",
        "https://a.test..",
        "https://.",
        "https://a.test:",
        "https://a.test:0",
        "https://a.test:0443",
        "https://a.test:+1",
        "https://a.test:65536",
        "https://a.test:1:2",
        "https://2130706433",
        "https://127.1",
        "https://0177.0.0.1",
        "https://0X7F000001",
        "https://a.0x",
        "https://a.1",
        "https://1.2.3.4.",
        "https://[1.2.3.4]",
        "https://[::1",
        "https://[::1]x",
        "https://[fe80::1%25lo]",
        "https://::1",
        "https://*.test",
        "https://[]",
    };
    struct url url;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (url_parse(slice_of(cases[i]), &url) != REFUSAL_MALFORMED)
            fail_msg("%s is not refused", cases[i]);
    }
    assert_int_equal(url_parse(SLICE("https://a.test\0.b.test"), &url), REFUSAL_MALFORMED);
}

static void userinfo_is_always_refused(void **state UNUSED)
{
    static const char *const cases[] = {"https://@a.test", "https://a.test:443@b.test/"};
    struct url url;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(url_parse(slice_of(cases[i]), &url), REFUSAL_USERINFO);
}

static void names_and_labels_end_at_the_limits_of_dns(void **state UNUSED)
{
    char name[HOST_LIMIT + 1];
    struct destination host;
    memset(name, 'a', sizeof name);
    assert_int_equal(destination_parse(SCHEME_HTTPS, slice_bytes(name, 63), &host), REFUSAL_NONE);
    assert_int_not_equal(destination_parse(SCHEME_HTTPS, slice_bytes(name, 64), &host), 0);
    name[63] = name[127] = name[191] = '.';
    assert_int_equal(destination_parse(SCHEME_HTTPS, slice_bytes(name, 253), &host), REFUSAL_NONE);
    assert_int_not_equal(destination_parse(SCHEME_HTTPS, slice_bytes(name, 254), &host), 0);
}

static void an_accepted_url_is_written_back_as_the_same_one(void **state UNUSED)
{
    static const char *const pieces[] = {
        "a", "B",    "test", ".", ".", "-", "1", "0x", "1.2.3.4", "[::A]", "[::ffff:102:304]",
        ":", ":443", ":80",  "/", "?", "#", "@", "\\", "%2e",     "[",     "]",
        " ",
    };
    struct buffer text = {0};
    struct buffer written = {0};
    size_t accepted = 0;
    for (size_t round = 0; round < 50000; round++) {
        buffer_clear(&text);
        buffer_append(&text, random_below(2) ? SLICE("https://") : SLICE("HTTP://"));
        for (size_t count = 1 + random_below(6); count; count--)
            buffer_append(&text, slice_of(RANDOM_ITEM(pieces)));
        struct url first;
        struct url second;
        if (url_parse(buffer_slice(&text), &first) != REFUSAL_NONE)
            continue;
        accepted++;
        buffer_clear(&written);
        buffer_printf(&written, "%s://", scheme_name(first.destination.scheme));
        destination_write_authority(&first.destination, &written);
        buffer_append(&written, first.target);
        assert_int_equal(url_parse(buffer_slice(&written), &second), REFUSAL_NONE);
        assert_true(destination_equal(&first.destination, &second.destination));
        assert_int_equal(first.destination.port_was_written, second.destination.port_was_written);
        assert_true(slice_equal(first.target, second.target));
    }
    assert_true(accepted > 1000);
    buffer_free(&text);
    buffer_free(&written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_give_one_canonical_destination),
        cmocka_unit_test(what_parsers_disagree_on_is_malformed),
        cmocka_unit_test(userinfo_is_always_refused),
        cmocka_unit_test(names_and_labels_end_at_the_limits_of_dns),
        cmocka_unit_test(an_accepted_url_is_written_back_as_the_same_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
