#include "supervisor/grants.h"

#include <stdlib.h>

#include "tests/unit/support/unit.h"

/* Adds answers for one sandbox until there is no room, and says how many fitted. */
static size_t fill(struct grants *grants, size_t sandbox)
{
    char *name = format_string("sandbox-%zu", sandbox);
    struct approval_request approval_request = {.sandbox = slice_of(name), .method = SLICE("POST")};
    struct error error;
    size_t count = 0;
    for (; count < 1000 && grants_admit(grants, &approval_request, &error); count++)
        grants_add(grants, &approval_request, false, "abcdefghij");
    free(name);
    return count;
}

static void answers_for_the_run_are_bounded_per_sandbox_and_in_all(void **state UNUSED)
{
    struct grants grants = {0};
    for (size_t sandbox = 0; sandbox < 16; sandbox++)
        assert_int_equal(fill(&grants, sandbox), 256);
    assert_int_equal(fill(&grants, 16), 0);
    grants_free(&grants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_for_the_run_are_bounded_per_sandbox_and_in_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
