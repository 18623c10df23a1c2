#include "broker/keyring.h"

#include <sodium.h>
#include <sys/resource.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

enum {
    LOCKED_LIMIT = 256 * 1024,
    ROTATION_LIMIT = 64, /* so many scrubbers would not fit */
};

static struct keyring *rotate(const struct keyring *previous)
{
    static struct secret secret;
    static const struct policy policy = {.secrets = &secret, .secret_count = 1};
    struct error error;
    struct keyring *keyring =
        keyring_rotate(previous, &policy, 0, SLICE("sk-0123456789abcdefghijk"), &error);
    assert_non_null(keyring);
    return keyring;
}

static void one_policys_old_scrubbers_leave_room_for_another_policy(UNUSED void **state)
{
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LOCKED_LIMIT, LOCKED_LIMIT}), 0);
    struct error error;
    struct keyring *held[ROTATION_LIMIT] = {rotate(NULL)};
    size_t last = 0;
    for (; keyring_borrow_scrubber(held[last], &error); last++) {
        assert_in_range(last, 0, ROTATION_LIMIT - 2);
        held[last + 1] = rotate(held[last]);
    }
    assert_non_null(strstr(error.message, "this policy's open requests"));

    struct keyring *other = rotate(NULL);
    assert_non_null(keyring_borrow_scrubber(other, &error));
    keyring_return_scrubber(other);
    keyring_release(other);

    for (size_t i = 0; i < last; i++) {
        keyring_return_scrubber(held[i]);
        keyring_release(held[i]);
    }
    assert_non_null(keyring_borrow_scrubber(held[last], &error));
    keyring_return_scrubber(held[last]);
    keyring_release(held[last]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_policys_old_scrubbers_leave_room_for_another_policy),
    };
    REQUIRE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
