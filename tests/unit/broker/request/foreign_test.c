#include "broker/request/foreign.h"
#include "broker/request/place.h"
#include "lib/base/buffer.h"
#include "tests/unit/support/unit.h"

#define KEY "placeholder-of-key"
#define TYPE "multipart/form-data; boundary=edge"
#define DISPOSITION "Content-Disposition: form-data; "
#define PART(parameters, value) "--edge\r\n" DISPOSITION parameters "\r\n\r\n" value "\r\n"
#define END "--edge--\r\n"

static void user_names_pass_and_keys_do_not(UNUSED void **state)
{
    static const char *const names[] = {
        "",
        "x-access-token",
        "x-oauth-basic",
        "oauth2accesstoken",
        "gitlab-ci-token",
        "__token__",
        "$oauthtoken",
        "_json_key_base64",
        "AWS",
        "j4ckSparrow",
        "gitlab+deploy-token-1234567",
        "robot$website+builder",
        "Jane.Doe1984@mail.example.com",
        "jane@example.com/token",
        "49699333+dependabot[bot]",
        "x-bitbucket-api-token-auth",
        "00000000-0000-0000-0000-000000000000",
    };
    static const char *const keys[] = {
        "ghp_Zx81LmQp0aTr5VbN7cYd2EfG9hJk3MnB6sWu",
        "sk_test_aBcDeFgHiJkLmNoP",
        "9f86d081884c7d659a2feaa0c55ad015",
        "3f2a9c1e-7b4d-4e8a-9c3b-5d6e7f8a9b0c",
        "qzjxkvbwpfmgyhdlcrutnsoaie",
        "1234567890123456",
        "abcd%41efghijklmnop",
        "aaaa-bbbb-cccc-dddd-eeee-ffff-gggg-hhhh-iiii-jjjj-kkkk-llll-mmmm-nnnn",
    };
    struct secret secret = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!basic_half_is_name(&secret, slice_of(names[i])))
            fail_msg("%s is a name", names[i]);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (basic_half_is_name(&secret, slice_of(keys[i])))
            fail_msg("%s is a key", keys[i]);
    }
}

/* How many bytes would go to the origin, in pieces of `step`. */
static size_t count_passed(const char *type, struct slice body, size_t step)
{
    struct place place = {PLACE_FORM, SLICE("token"), 0};
    struct secret secret = {.placeholder = SLICE(KEY), .places = &place, .place_count = 1};
    struct policy policy = {.secrets = &secret, .secret_count = 1};
    struct decision decision = {.bound = 1, .usable = 1};
    struct arena arena = {0};
    struct multipart *form =
        multipart_new(&(struct rewrite){.policy = &policy, .decision = &decision, .arena = &arena},
                      slice_of(type));
    size_t passed = 0;
    while (form && passed < body.length &&
           !multipart_check(form, slice_take(slice_drop(body, passed), step)).refusal)
        passed = size_min(passed + step, body.length);
    arena_free(&arena);
    return passed;
}

static void ordinary_forms_pass_however_they_are_split(UNUSED void **state)
{
    static const char *const bodies[] = {
        PART("name=\"token\"", KEY) PART("name=token", "") END,
        PART("name=key", "a") PART("name=\"tokens\"", "--edg\r\n--") "--edge--",
        "\r\n" PART("name=\"file\"; filename=\"token\"\r\nContent-Type: text/plain",
                    DISPOSITION "name=token\r\n\r\nin a file") END,
        PART("name=file; filename=\"a\\\"b\"; filename*=utf-8''a%22b", "\n\r") END,
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct slice body = slice_of(bodies[i]);
        for (size_t step = 1; step <= body.length; step++)
            assert_int_equal(count_passed(TYPE, body, step), body.length);
        assert_int_equal(
            count_passed("multipart/form-data;charset=UTF-8; Boundary=\"edge\"", body, 9),
            body.length);
    }
}

static void no_byte_of_another_key_passes_under_any_reading(UNUSED void **state)
{
    static const char *const bodies[] = {
        PART("name=a", "b") PART("name=\"token\"", "THEIRS") END,
        PART("name=token", KEY) PART("NAME = \"Token[]\"", "THEIRS") END,
        PART("name=token", KEY "\r\nTHEIRS"),
        PART("name=token", "\r\nTHEIRS"),
        PART("name=access_token", "THEIRS"),
        PART("name=x-amz-credential", "THEIRS"),
        PART("name=\"%74oken\"", "THEIRS"),
        PART("name='token'", "THEIRS"),
        PART("name=\"to\\ken\"", "THEIRS"),
        PART("name=\"to\"ken", "THEIRS"),
        PART("name=\"=?utf-8?q?token?=\"", "THEIRS"),
        PART("name=a; name=token", "THEIRS"),
        PART("name=a; name*=utf-8''token", "THEIRS"),
        PART("name=a;\r\n name=token", "THEIRS"),
        PART("name=a\r\n" DISPOSITION "name=token", "THEIRS"),
        PART("x-name=a\r\nContent-ID: token", "THEIRS"),
        PART("x-name=a\r\nX-Content-ID: token", "THEIRS"),
        PART("x-name=a\r\nX: content-id:token", "THEIRS"),
        PART("x-name=a\r\nContent-ID:\vtoken", "THEIRS"),
        PART("x-name=a\r\nContent-ID:\r\nX: y", "THEIRS"),
        PART("x-name=a\r\nContent-Type: token", "THEIRS"),
        PART("name=a\r\ntoken", "THEIRS"),
        PART("filename=token", "THEIRS"),
        PART("name=a", "b") END PART("name=token", "THEIRS"),
        "--edge\r\n" DISPOSITION "name=token\n\nTHEIRS",
        "--edge\r\n" DISPOSITION "name=token\r\rTHEIRS",
        "--edge \r\n" DISPOSITION "name=token\r\n\r\nTHEIRS",
        "--edge\r\n\r\nTHEIRS",
        "---" PART("name=token", "THEIRS"),
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct slice body = slice_of(bodies[i]);
        for (size_t step = 1; step <= body.length; step++) {
            if (count_passed(TYPE, body, step) > slice_search(body, SLICE("THEIRS")))
                fail_msg("in pieces of %zu: %s", step, bodies[i]);
        }
    }
}

static void other_types_may_have_nameless_parts_and_bare_line_feeds(UNUSED void **state)
{
    static const char *const bodies[] = {
        "--edge\r\nContent-Type: application/json\r\n\r\n{}\r\n\r\n--edge--",
        "--edge\nContent-ID: <a + 1>\n\nGET /\r\n\n--edge\nA: b\n\nc\n--edge--\n",
        PART("name=token", "THEIRS"),
        "--edge\r\nContent-ID: token\r\n\r\nTHEIRS",
        "--edge\nContent-ID: token\n\nTHEIRS",
        "--edge\r\n\r\nContent-ID: token\r\n\r\nTHEIRS",
        "--edge\nA: b\n\n" DISPOSITION "name=token\r\n\r\nTHEIRS",
        "--edge\r\nA: b\n\n" DISPOSITION "name=token\r\n\r\nTHEIRS",
        PART("name=token", "") "--edge\nA: b\n\nTHEIRS",
    };
    const char *type = "multipart/related; type=\"text/xml\"; start=\"<a@b>\"; boundary=edge";
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct slice body = slice_of(bodies[i]);
        size_t clean = slice_search(body, SLICE("THEIRS"));
        for (size_t step = 1; step <= body.length; step++) {
            size_t passed = count_passed(type, body, step);
            if (clean == body.length ? passed < clean : passed > clean)
                fail_msg("in pieces of %zu: %s", step, bodies[i]);
        }
    }
}

static void a_boundary_must_be_beyond_doubt(UNUSED void **state)
{
    static const char *const types[] = {
        "multipart/form-data",
        TYPE "; boundary=other",
        TYPE "; boundary*=utf-8''other",
        TYPE " other",
        TYPE "/x",
        TYPE "=x",
        TYPE ":x",
        TYPE "?x",
        TYPE "(x)",
        "multipart/form-data; xboundary=other; boundary=edge",
        "multipart/form-data; charset=boundary=other; boundary=edge",
        "multipart/form-data; BOUNDARY=boundary=edge",
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_int_equal(count_passed(types[i], SLICE(PART("name=a", "b") END), 1), 0);
    assert_int_equal(count_passed("multipart/form-data; boundary=\"=_a/b\"", SLICE("--"), 1), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(user_names_pass_and_keys_do_not),
        cmocka_unit_test(ordinary_forms_pass_however_they_are_split),
        cmocka_unit_test(no_byte_of_another_key_passes_under_any_reading),
        cmocka_unit_test(other_types_may_have_nameless_parts_and_bare_line_feeds),
        cmocka_unit_test(a_boundary_must_be_beyond_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
