#include "tests/unit/support/fixture.h"

static struct address address_of(struct slice text)
{
    struct address address;
    if (!address_parse(text, &address))
        fail_msg("%.*s is not an address", SLICE_PRINT(text));
    return address;
}

static void an_address_is_written_as_it_was_read(void **state UNUSED)
{
    struct slice rest = SLICE("0.0.0.0 9.10.99.100 101.200.1.20 255.255.255.255 2001:db8::1");
    for (struct slice text; slice_next(&rest, ' ', &text);) {
        struct address address = address_of(text);
        char written[ADDRESS_TEXT_SIZE];
        assert_true(slice_equal(address_format(&address, written), text));
    }
}

static void addresses_fall_into_their_classes(void **state UNUSED)
{
    static const char *const lists[] = {
        [ADDRESS_PUBLIC] =
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
            "168.63.129.17 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.0.9 "
            "192.0.0.10 192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 "
            "2606:4700::1 "
            "2001:200::1 2001:1::1 2001:1::3 2001:3::1 2001:4:112::1 2001:20::1 2001:30::1 "
            "3fff:1000::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1",
        [ADDRESS_PRIVATE] =
            "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 "
            "172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.0 "
            "198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 "
            "::8.8.8.8 100::1 2001::1 2001:1::4 2001:1ff::1 2001:db8::1 3fff::1 4000::1 fc00::1 "
            "fec0::1 ff02::1 64:ff9b:1::808:808 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:1::",
        [ADDRESS_FORBIDDEN] =
            "169.254.0.0 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 fe80::1 febf::1 "
            "fd00:ec2::254 fd20:ce::254 169.254.255.255 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe "
            "2002:a9fe:a9fe::",
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct slice text;
        for (struct slice rest = slice_of(lists[i]); slice_next(&rest, ' ', &text);) {
            struct address address = address_of(text);
            if (address_classify(&address) != i)
                fail_msg("%.*s is in the wrong class", SLICE_PRINT(text));
        }
    }
}

static void only_canonical_addresses_parse(void **state UNUSED)
{
    static const char *const cases[] = {"",      "1.2.3",    "01.2.3.4", "0x7f.0.0.1", "1.2.3.256",
                                        "12345", "1.2.3.4 ", "[::1]",    "fe80::1%lo", "1::2::3"};
    struct address address;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(address_parse(slice_of(cases[i]), &address));
    assert_false(address_parse(SLICE("1.2.3.4\0.5"), &address));
}

static void loopback_is_only_this_machine(void **state UNUSED)
{
    static const struct {
        const char *text;
        bool is_loopback;
    } cases[] = {{"127.9.9.9", true}, {"::1", true}, {"::ffff:127.0.0.1", true},
                 {"0.0.0.0", false},  {"::", false}, {"2002:7f00:1::", false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = address_of(slice_of(cases[i].text));
        assert_int_equal(address_is_loopback(&address), cases[i].is_loopback);
    }
}

static void endpoints_need_an_address_and_a_port(void **state UNUSED)
{
    static const struct {
        const char *text;
        uint16_t default_port;
        uint16_t port; /* 0 if refused */
    } cases[] = {
        {"1.2.3.4", 53, 53}, {"1.2.3.4:5353", 53, 5353}, {"::1", 53, 53},       {"[::1]", 53, 53},
        {"[::1]:9", 0, 9},   {"1.2.3.4", 0, 0},          {"1.2.3.4:0", 53, 0},  {"1.2.3.4:", 53, 0},
        {"a.test:1", 53, 0}, {"1.2.3.4:65536", 53, 0},   {"[1.2.3.4]:1", 0, 0}, {"[::1]9", 53, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        struct error error;
        bool parsed =
            endpoint_parse(slice_of(cases[i].text), cases[i].default_port, &endpoint, &error);
        assert_int_equal(parsed ? endpoint.port : 0, cases[i].port);
    }
}

static void private_addresses_open_only_for_their_names(void **state UNUSED)
{
    static const struct {
        const char *host;
        const char *address;
        bool is_own;
        bool permitted;
    } cases[] = {
        {"a.test", "8.8.8.8", false, true},
        {"a.test", "8.8.8.8", true, false},
        {"a.test", "10.2.0.1", false, false},
        {"a.corp.test", "10.2.127.255", false, true},
        {"a.corp.test", "::ffff:10.2.0.1", false, true},
        {"a.corp.test", "10.2.128.0", false, false},
        {"corp.test", "10.2.0.1", false, false},
        {"all.test", "8.8.8.8", true, true},
        {"all.test", "fd00::1", false, true},
        {"all.test", "169.254.169.254", false, false},
        {"all.test", "fd00:ec2::254", false, false},
    };
    struct policy *policy = policy_of(
        "upstream: {private: {'*.corp.test': 10.2.0.0/17, all.test: [0.0.0.0/0, '::/0']}}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination host;
        assert_int_equal(destination_parse(SCHEME_HTTPS, slice_of(cases[i].host), &host), 0);
        struct address address = address_of(slice_of(cases[i].address));
        if (policy_permits_address(policy, &host, &address, cases[i].is_own) != cases[i].permitted)
            fail_msg("%s at %s", cases[i].host, cases[i].address);
    }
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_written_as_it_was_read),
        cmocka_unit_test(addresses_fall_into_their_classes),
        cmocka_unit_test(only_canonical_addresses_parse),
        cmocka_unit_test(loopback_is_only_this_machine),
        cmocka_unit_test(endpoints_need_an_address_and_a_port),
        cmocka_unit_test(private_addresses_open_only_for_their_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
