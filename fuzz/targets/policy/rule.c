/* A rule's canonical text parses back to the same rule. */
#include "config/rule_text.h"
#include "fuzz/fuzz.h"

static void check_same(const struct rule *a, const struct rule *b)
{
    PROPERTY(slice_equal(a->text, b->text));
    PROPERTY(a->methods == b->methods && a->port == b->port);
    PROPERTY(a->any_scheme == b->any_scheme && (a->any_scheme || a->scheme == b->scheme));
    PROPERTY(a->host.kind == b->host.kind && slice_equal(a->host.name, b->host.name));
    PROPERTY(slice_equal(a->query.name, b->query.name));
    PROPERTY(slice_equal(a->query.value, b->query.value));
    PROPERTY(rule_has_path(a) == rule_has_path(b) && a->path.oddities == b->path.oddities);
    if (!rule_has_path(a))
        return;
    unsigned reading = 0;
    do {
        PROPERTY(slice_equal(a->path.readings[reading], b->path.readings[reading]));
    } while (reading_next(&reading, a->path.oddities));
}

static void check(struct slice text, enum effect effect)
{
    struct arena arena = {0};
    struct error error = {0};
    const struct rule *rule = rule_parse(text, effect, &arena, &error);
    if (rule) {
        PROPERTY(effect != EFFECT_ALLOW || (!rule->any_scheme && rule->port != 0));
        const struct rule *again = rule_parse(rule->text, effect, &arena, &error);
        PROPERTY(again);
        check_same(rule, again);
    } else {
        PROPERTY(error.message[0]);
    }
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(fuzz_input(data, size), EFFECT_ALLOW);
    check(fuzz_input(data, size), EFFECT_DENY);
    check(fuzz_input(data, size), EFFECT_ASK);
    return 0;
}
