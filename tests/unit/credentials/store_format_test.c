#include <sodium.h>

#include "credentials/store/key.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static const char filler[STORE_SEAL_OVERHEAD + STORE_VALUE_LIMIT + 1];

static struct store_entry entry_named(const char *name)
{
    return (struct store_entry){slice_of(name), {filler, STORE_SEAL_OVERHEAD + 1}};
}

static bool decodes(struct slice bytes)
{
    struct store_contents contents;
    struct error error;
    bool ok = store_decode(bytes, &contents, &error);
    store_contents_free(&contents);
    if (!ok)
        assert_non_null(strstr(error.message, "damaged"));
    return ok;
}

static bool is_readable(struct store_contents contents)
{
    struct buffer bytes = {0};
    store_encode(&contents, &bytes);
    bool ok = decodes(buffer_slice(&bytes));
    buffer_free(&bytes);
    return ok;
}

static void entries_stay_in_order_through_changes(UNUSED void **state)
{
    struct store_contents contents = {0};
    static const char *const names[] = {"B", "AB", "C", "A"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_false(store_contents_put(&contents, entry_named(names[i])));
    assert_true(store_contents_put(&contents, entry_named("AB")));
    assert_true(store_contents_remove(&contents, SLICE("B")));
    assert_false(store_contents_remove(&contents, SLICE("B")));

    assert_int_equal(contents.count, 3);
    assert_slice(store_contents_find(&contents, SLICE("A"))->name, "A");
    assert_null(store_contents_find(&contents, SLICE("D")));
    assert_true(is_readable(contents));
    store_contents_free(&contents);
}

static void every_flipped_bit_and_every_cut_is_damage(UNUSED void **state)
{
    struct store_entry entries[] = {entry_named("A"), entry_named("B")};
    struct buffer bytes = {0};
    store_encode(&(struct store_contents){.entries = entries, .count = 2}, &bytes);
    assert_true(decodes(buffer_slice(&bytes)));
    for (size_t i = 0; i < buffer_length(&bytes); i++) {
        assert_false(decodes(slice_take(buffer_slice(&bytes), i)));
        uint8_t *byte = (uint8_t *)&bytes.data[i];
        for (unsigned bit = 1; bit < 256; bit *= 2) {
            *byte ^= (uint8_t)bit;
            assert_false(decodes(buffer_slice(&bytes)));
            *byte ^= (uint8_t)bit;
        }
    }
    buffer_free(&bytes);
}

static void a_header_is_bounded_even_with_a_right_checksum(UNUSED void **state)
{
    static const struct {
        bool is_valid;
        struct store_header header;
    } cases[] = {
        {true, {STORE_KEY_PASSPHRASE, .passes = 16, .memory_kibibytes = 1 << 20}},
        {false, {STORE_KEY_PASSPHRASE, .passes = 17, .memory_kibibytes = 8}},
        {false, {STORE_KEY_PASSPHRASE, .passes = 0, .memory_kibibytes = 8}},
        {false, {STORE_KEY_PASSPHRASE, .passes = 1, .memory_kibibytes = 7}},
        {false, {STORE_KEY_PASSPHRASE, .passes = 1, .memory_kibibytes = (1 << 20) + 1}},
        {true, {STORE_KEY_CREDENTIAL, .credential = SLICE_INIT("store.key-1")}},
        {false, {STORE_KEY_CREDENTIAL, .credential = SLICE_INIT("..")}},
        {false, {STORE_KEY_CREDENTIAL, .credential = SLICE_INIT("a/b")}},
        {false, {.source = STORE_KEY_CREDENTIAL}},
        {false, {STORE_KEY_FILE, .passes = 1}},
        {false, {STORE_KEY_FILE, .credential = SLICE_INIT("a")}},
        {false, {.source = STORE_KEY_SOURCE_COUNT}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (is_readable((struct store_contents){.header = cases[i].header}) != cases[i].is_valid)
            fail_msg("case %zu", i);
    }
}

static void entries_are_checked_even_with_a_right_checksum(UNUSED void **state)
{
    struct store_entry seconds[] = {
        entry_named("A"),
        entry_named("B"),
        entry_named("C\x1b"),
        {SLICE("C"), {filler, STORE_SEAL_OVERHEAD}},
        {SLICE("C"), {filler, sizeof filler}},
    };
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        struct store_entry entries[] = {entry_named("B"), seconds[i]};
        assert_false(is_readable((struct store_contents){.entries = entries, .count = 2}));
    }
}

static void a_value_opens_only_under_its_own_name_and_key(UNUSED void **state)
{
    const uint8_t key[STORE_KEY_SIZE] = {1};
    const uint8_t other[STORE_KEY_SIZE] = {2};
    uint8_t sealed[STORE_SEAL_OVERHEAD + 5];
    seal_value(key, SLICE("A"), SLICE("value"), sealed);

    struct buffer value = {0};
    struct store_entry entry = {SLICE("A"), slice_bytes(sealed, sizeof sealed)};
    assert_false(seal_open(other, &entry, &value));
    assert_false(seal_open(key, &(struct store_entry){SLICE("B"), entry.sealed}, &value));
    assert_true(seal_open(key, &entry, &value));
    assert_slice(buffer_slice(&value), "value");
    buffer_free(&value);
}

int main(void)
{
    REQUIRE(sodium_init() >= 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_stay_in_order_through_changes),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_damage),
        cmocka_unit_test(a_header_is_bounded_even_with_a_right_checksum),
        cmocka_unit_test(entries_are_checked_even_with_a_right_checksum),
        cmocka_unit_test(a_value_opens_only_under_its_own_name_and_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
