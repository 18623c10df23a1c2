/*
 * Proposed rules are printable ASCII, parse, and name only what was observed. Each line of the
 * input is a request: FLAGS METHOD SCHEME HOST PORT PATH, with b for a body and w for a WebSocket.
 */
#include "config/proposal.h"
#include "config/decision.h"
#include "config/rule_index.h"
#include "fuzz/fuzz.h"

static bool next_observation(struct slice *rest, struct observation *seen)
{
    struct slice line;
    struct slice flags;
    struct slice port;
    uint64_t number = 0;
    if (!slice_next(rest, '\n', &line) || !slice_next(&line, ' ', &flags) ||
        !slice_next(&line, ' ', &seen->method) || !slice_next(&line, ' ', &seen->scheme) ||
        !slice_next(&line, ' ', &seen->host) || !slice_next(&line, ' ', &port) ||
        !slice_to_number(port, UINT16_MAX, &number))
        return false;
    seen->port = (uint16_t)number;
    seen->path = line;
    seen->has_body = slice_has(flags, 'b');
    seen->is_websocket = slice_has(flags, 'w');
    return true;
}

static bool was_observed(struct slice input, const struct rule *rule)
{
    for (struct observation seen; next_observation(&input, &seen);) {
        struct destination destination;
        if (seen.port == rule->port && !destination_parse(rule->scheme, seen.host, &destination) &&
            slice_equal(destination_host(&destination), rule->host.name))
            return true;
    }
    return false;
}

static void check(struct slice input, struct slice yaml)
{
    for (size_t i = 0; i < yaml.length; i++)
        PROPERTY(yaml.data[i] == '\n' || (yaml.data[i] >= ' ' && yaml.data[i] <= '~'));
    struct error error;
    struct policy *policy =
        policy_parse(&(struct policy_source){.file = SLICE("fuzz.yaml"), .text = yaml}, &error);
    PROPERTY(policy && !policy->secret_count);
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written)
        PROPERTY(rule->host.kind == HOST_EXACT && was_observed(input, rule));
    policy_free(policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_input(data, size);
    struct proposal *proposal = proposal_new();
    for (struct observation seen; next_observation(&rest, &seen);)
        proposal_add(proposal, &seen);
    struct buffer yaml = {0};
    proposal_write(proposal, &yaml);
    check(fuzz_input(data, size), buffer_slice(&yaml));
    buffer_free(&yaml);
    proposal_free(proposal);
    return 0;
}
