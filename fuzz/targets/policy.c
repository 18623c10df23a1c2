/* A policy file is refused with a message, or every role that parses it gets the same policy. */
#include "config/policy.h"
#include "config/rule_index.h"
#include "fuzz/fuzz.h"

static void check_same(const struct policy *a, const struct policy *b)
{
    PROPERTY(a->secret_count == b->secret_count);
    for (size_t i = 0; i < a->secret_count; i++)
        PROPERTY(slice_equal(a->secrets[i].placeholder, b->secrets[i].placeholder));

    const struct rule *other = b->index->first_written;
    for (const struct rule *rule = a->index->first_written; rule; rule = rule->next_written) {
        PROPERTY(other && slice_equal(rule->text, other->text));
        PROPERTY(rule->effect == other->effect && rule->secret == other->secret);
        other = other->next_written;
    }
    PROPERTY(!other);
}

static void check_invariants(const struct policy *policy)
{
    PROPERTY(policy->secret_count <= POLICY_SECRET_LIMIT);
    for (size_t i = 0; i < policy->secret_count; i++) {
        for (size_t j = 0; j < i; j++)
            PROPERTY(!slice_equal(policy->secrets[i].placeholder, policy->secrets[j].placeholder));
    }
    for (size_t i = 1; i < policy->port_count; i++)
        PROPERTY(policy->ports[i - 1] < policy->ports[i]);
    for (size_t i = 0; i < policy->share_count; i++)
        PROPERTY(policy->shares[i].path[0] == '/');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct slice stored[] = {SLICE_INIT("GITHUB_TOKEN"), SLICE_INIT("OPENAI_API_KEY")};
    struct policy_source source = {.name = SLICE("fuzz"),
                                   .file = SLICE("fuzz.yaml"),
                                   .text = fuzz_input(data, size),
                                   .folder = SLICE("/policies"),
                                   .home = SLICE("/home/user"),
                                   .stored = stored,
                                   .stored_count = COUNT_OF(stored)};
    struct error error = {0};
    struct policy *policy = policy_parse(&source, &error);
    if (!policy) {
        PROPERTY(error.message[0]);
        return 0;
    }
    struct policy *again = policy_parse(&source, &error);
    PROPERTY(again);
    check_invariants(policy);
    check_same(policy, again);
    policy_free(again);
    policy_free(policy);
    return 0;
}
