#include "ipc/created_refs.h"

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static struct ref_id id_of(uint32_t tenant, uint32_t ref)
{
    return ref_id_make(slice_bytes(&tenant, sizeof tenant), SLICE("git.test/a"),
                       slice_bytes(&ref, sizeof ref));
}

static void change(struct buffer *set, uint32_t tenant, uint32_t ref, bool exists)
{
    struct ref_id id = id_of(tenant, ref);
    created_refs_change(set, &id, exists);
}

static bool have(const struct buffer *set, uint32_t tenant, uint32_t ref)
{
    struct ref_id id = id_of(tenant, ref);
    return created_refs_have(set, &id);
}

static void a_ref_is_its_tenants_until_it_is_deleted(void **state UNUSED)
{
    SCOPED(buffer_free) struct buffer set = {0};
    change(&set, 1, 1, false);
    change(&set, 1, 1, true);
    change(&set, 1, 1, true);
    change(&set, 1, 2, true);
    change(&set, 2, 1, false);
    assert_true(have(&set, 1, 1) && !have(&set, 2, 1));
    change(&set, 1, 1, false);
    assert_true(!have(&set, 1, 1) && have(&set, 1, 2));
}

static void a_tenant_at_its_limit_loses_only_its_own_oldest(void **state UNUSED)
{
    SCOPED(buffer_free) struct buffer set = {0};
    change(&set, 1, 0, true);
    for (uint32_t ref = 0; ref <= TENANT_REFS_LIMIT; ref++)
        change(&set, 2, ref, true);
    assert_true(have(&set, 1, 0) && !have(&set, 2, 0) && have(&set, 2, 1));
}

static void the_oldest_of_all_goes_when_the_set_is_full(void **state UNUSED)
{
    SCOPED(buffer_free) struct buffer set = {0};
    for (uint32_t tenant = 0; tenant < CREATED_REFS_LIMIT; tenant++) {
        struct ref_id id = id_of(tenant, 0);
        buffer_append(&set, slice_bytes(&id, sizeof id));
    }
    change(&set, 1, 1, true);
    assert_true(!have(&set, 0, 0) && have(&set, 1, 0) && have(&set, 1, 1));
}

static void only_a_whole_id_is_read(void **state UNUSED)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct ref_id id = id_of(1, 1);
    struct ref_id read;
    ref_id_write(&id, &text);
    assert_true(ref_id_parse(buffer_slice(&text), &read));
    assert_memory_equal(&id, &read, sizeof id);
    assert_false(ref_id_parse(slice_drop(buffer_slice(&text), 2), &read));
    text.data[10] = 'x';
    assert_false(ref_id_parse(buffer_slice(&text), &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ref_is_its_tenants_until_it_is_deleted),
        cmocka_unit_test(a_tenant_at_its_limit_loses_only_its_own_oldest),
        cmocka_unit_test(the_oldest_of_all_goes_when_the_set_is_full),
        cmocka_unit_test(only_a_whole_id_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
