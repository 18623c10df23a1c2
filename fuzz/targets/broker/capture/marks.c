/* Any split of a request's body shows the same marks, and no parameter hides a later mark. */
#include "broker/capture/mark.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/fixed_policy.h"
#include "lib/base/encoding.h"

static const char policy_text[] = "secrets: {A: {to: [a.example]}}";

static const struct policy *policy;

static void check_splits(struct slice body, bool is_form)
{
    SCOPED(marks_free) struct marks whole = {policy, .is_form = is_form};
    SCOPED(marks_free) struct marks split = whole;
    marks_read_body(&whole, body);
    for (size_t i = 0; i < body.length; i++)
        marks_read_body(&split, slice_bytes(body.data + i, 1));
    PROPERTY(whole.found == split.found && whole.echoed == split.echoed);
    PROPERTY(whole.is_unreadable == split.is_unreadable);
}

static void check_found(struct slice before, struct slice middle, struct slice after)
{
    SCOPED(marks_free) struct marks marks = {policy, .is_form = true};
    marks_read_body(&marks, before);
    marks_read_body(&marks, middle);
    marks_read_body(&marks, after);
    PROPERTY(marks.found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!policy)
        policy = fixed_policy(policy_text);
    struct slice text = fuzz_input(data, size);
    check_splits(text, true);
    check_splits(text, false);
    check_found(SLICE("a"), text, SLICE("&grant_type=b"));
    SCOPED(buffer_free) struct buffer quoted = {0};
    encode_json_string(&quoted, text);
    check_found(SLICE("{\"a\":"), buffer_slice(&quoted), SLICE(",\"grant_type\":\"b\"}"));
    return 0;
}
