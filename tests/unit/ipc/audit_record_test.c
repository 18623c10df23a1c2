#include "ipc/audit_record.h"

#include <time.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static const struct audit_record exchange = {
    .time = 1767323045678999,
    .duration = 31456,
    .id = 0xabc,
    .sandbox = SLICE_INIT("box"),
    .policy = SLICE_INIT("main"),
    .allowed = true,
    .rule = SLICE_INIT("*.example.com"),
    .method = SLICE_INIT("POST"),
    .scheme = SLICE_INIT("https"),
    .host = SLICE_INIT("api.example.com"),
    .port = 443,
    .path = SLICE_INIT("/v1/x"),
    .address = SLICE_INIT("203.0.113.7"),
    .status = 200,
    .secrets = SLICE_INIT("A,B"),
    .scrubbed = SLICE_INIT("B"),
    .scrub_hits = 3,
    .bytes_up = 512,
    .bytes_down = 2048,
};

/* By way of the binary form, as in the product. */
static void expect_in_line(const struct audit_record *record, const char *text)
{
    struct buffer binary = {0};
    struct buffer line = {0};
    struct audit_record decoded;
    audit_record_encode(record, &binary);
    assert_true(audit_record_decode(buffer_slice(&binary), &decoded));
    audit_record_write_json(&decoded, &line);
    if (!strstr(buffer_string(&line), text))
        fail_msg("no %s in %s", text, buffer_string(&line));
    assert_int_equal(slice_find(buffer_slice(&line), '\n'), buffer_length(&line) - 1);
    buffer_free(&binary);
    buffer_free(&line);
}

static void an_exchange_has_the_documented_fields_in_order(UNUSED void **state)
{
    expect_in_line(
        &exchange,
        "{\"time\":\"2026-01-02T03:04:05.678Z\",\"id\":\"0000000000000abc\",\"sandbox\":\"box\","
        "\"decision\":\"allow\",\"reason\":null,\"rule\":\"*.example.com\",\"method\":\"POST\","
        "\"scheme\":\"https\",\"host\":\"api.example.com\",\"port\":443,\"path\":\"/v1/x\","
        "\"address\":\"203.0.113.7\",\"status\":200,\"secrets\":[\"A\",\"B\"],\"bytes_up\":512,"
        "\"bytes_down\":2048,\"duration_ms\":31.4,\"version\":1,\"policy\":\"main\","
        "\"scrubbed\":[\"B\"],\"scrub_hits\":3}\n");
}

static void what_is_unknown_is_null(UNUSED void **state)
{
    expect_in_line(
        &(struct audit_record){.refusal = REFUSAL_NOT_ALLOWED, .suggestion = SLICE("a.example")},
        "\"decision\":\"deny\",\"reason\":\"not-allowed\",\"rule\":null,\"method\":null,"
        "\"scheme\":null,\"host\":null,\"port\":null,\"path\":null,\"address\":null,"
        "\"status\":null,\"secrets\":[],\"bytes_up\":0,\"bytes_down\":0,\"duration_ms\":0.0,"
        "\"version\":1,\"policy\":null,\"scrubbed\":[],\"scrub_hits\":0,"
        "\"suggestion\":\"a.example\"}\n");
}

static void text_stays_text_and_a_query_stays_out(UNUSED void **state)
{
    expect_in_line(&(struct audit_record){.path = SLICE("/\"}\n\xff?key=1")},
                   "\"path\":\"/\\\"}\\u000a\\ufffd\",");
}

static void long_text_is_cut(UNUSED void **state)
{
    char path[AUDIT_TEXT_LIMIT + 1];
    memset(path, 'a', sizeof path);
    path[AUDIT_TEXT_LIMIT - 1] = 'z';
    expect_in_line(&(struct audit_record){.path = {path, sizeof path}}, "az\",");
}

static void dates_agree_with_the_c_library(UNUSED void **state)
{
    for (time_t seconds = 0; seconds < (time_t)440 * 365 * 86400; seconds += 86399) {
        char expected[32];
        struct tm parts;
        assert_true(strftime(expected, sizeof expected, "%FT%T.000Z", gmtime_r(&seconds, &parts)));
        struct buffer line = {0};
        audit_record_write_json(&(struct audit_record){.time = (uint64_t)seconds * 1000000}, &line);
        assert_slice(slice_take(slice_drop(buffer_slice(&line), 9), 24), expected);
        buffer_free(&line);
    }
    expect_in_line(&(struct audit_record){.time = UINT64_MAX}, "9999-12-31T23:59:59.999Z");
}

static void a_damaged_record_is_refused(UNUSED void **state)
{
    struct buffer binary = {0};
    struct audit_record decoded;
    audit_record_encode(&exchange, &binary);
    for (size_t length = 0; length < buffer_length(&binary); length++)
        assert_false(audit_record_decode(slice_bytes(binary.data, length), &decoded));
    buffer_put_u8(&binary, 0);
    assert_false(audit_record_decode(buffer_slice(&binary), &decoded));

    buffer_clear(&binary);
    audit_record_encode(&(struct audit_record){.refusal = REFUSAL_COUNT}, &binary);
    assert_false(audit_record_decode(buffer_slice(&binary), &decoded));
    buffer_free(&binary);
}

static void a_control_action_has_an_event_and_no_decision(UNUSED void **state)
{
    struct buffer line = {0};
    audit_event_write_json("start", SLICE("box"), SLICE(""), &line);
    assert_slice(slice_drop(buffer_slice(&line), 32),
                 "Z\",\"sandbox\":\"box\",\"event\":\"start\",\"detail\":null,\"version\":1}\n");
    buffer_free(&line);
}

static void an_action_says_who_asked_for_it(UNUSED void **state)
{
    const struct {
        const struct audit_actor *by;
        const char *ending;
    } cases[] = {
        {NULL, "null}\n"},
        {&(struct audit_actor){.signal = "SIGHUP"}, "{\"signal\":\"SIGHUP\"}}\n"},
        {&(struct audit_actor){0}, "{\"uid\":0,\"user\":null,\"pid\":null}}\n"},
        {&(struct audit_actor){.uid = 7, .pid = 9, .user = "a\"b"},
         "{\"uid\":7,\"user\":\"a\\\"b\",\"pid\":9}}\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer line = {0};
        audit_action_write_json(
            &(struct audit_action){.event = "reload", .outcome = "failed", .by = cases[i].by},
            &line);
        struct slice before = SLICE(",\"outcome\":\"failed\",\"by\":");
        struct slice text = buffer_slice(&line);
        assert_slice(slice_drop(text, slice_search(text, before) + before.length), cases[i].ending);
        buffer_free(&line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_has_the_documented_fields_in_order),
        cmocka_unit_test(what_is_unknown_is_null),
        cmocka_unit_test(an_action_says_who_asked_for_it),
        cmocka_unit_test(text_stays_text_and_a_query_stays_out),
        cmocka_unit_test(long_text_is_cut),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(a_damaged_record_is_refused),
        cmocka_unit_test(a_control_action_has_an_event_and_no_decision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
