#include "lib/net/hosts.h"

#include "lib/base/buffer.h"
#include "tests/unit/support/unit.h"

static void names_give_their_addresses_in_order(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"one.test", "10.0.0.1 fd00::1 10.0.0.2 "},
        {"alias", "10.0.0.1 "},
        {"last.test", "10.0.0.4 "},
        {"comment", ""},
        {"hidden.test", ""},
        {"zoned.test", ""},
        {"bad.test", ""},
        {"port.test", ""},
    };
    struct hosts hosts = {0};
    hosts_parse(&hosts, SLICE("  10.0.0.1\tOne.Test.  alias#comment\r\n"
                              "\n# 10.0.0.9 hidden.test\n"
                              "fd00::1 one.test\r\n"
                              "fe80::1%lo zoned.test\n"
                              "10.0.0.256 bad.test\n"
                              "10.0.0.3\n"
                              "10.0.0.1 one.test\n"
                              "10.0.0.2 port.test:80 one.test\n"
                              "10.0.0.4 last.test"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address_set set = {0};
        assert_int_equal(hosts_find(&hosts, slice_of(cases[i][0]), &set), cases[i][1][0] != '\0');
        struct buffer found = {0};
        for (size_t j = 0; j < set.count; j++) {
            char text[ADDRESS_TEXT_SIZE];
            buffer_append(&found, address_format(&set.members[j], text));
            buffer_put_u8(&found, ' ');
        }
        assert_slice(buffer_slice(&found), cases[i][1]);
        buffer_free(&found);
    }
    hosts_free(&hosts);
}

static void one_family_cannot_crowd_out_the_other(void **state UNUSED)
{
    struct address_set set = {0};
    for (uint8_t i = 0; i < 100; i++)
        address_set_add(&set, &(struct address){ADDRESS_IPV6, {0xfd, i}});
    address_set_add(&set, &(struct address){ADDRESS_IPV4, {10, 0, 0, 1}});
    assert_int_equal(set.count, FAMILY_ADDRESS_LIMIT + 1);
    assert_int_equal(set.members[FAMILY_ADDRESS_LIMIT].family, ADDRESS_IPV4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_give_their_addresses_in_order),
        cmocka_unit_test(one_family_cannot_crowd_out_the_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
