/*
 * Proposed rules are printable ASCII, parse, and name only what was observed. Each line of the
 * input is a request: FLAGS METHOD SCHEME HOST PORT PATH, with b for a body and w for a WebSocket.
 * A tab and an operation may follow.
 */
#include "cli/advice/proposal.h"
#include "config/policy.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"
#include "policy/operation.h"

struct history {
    struct destination *destinations;
    size_t count;
};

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
    slice_cut(line, '\t', &seen->path, &seen->operations);
    seen->has_body = slice_has(flags, 'b');
    seen->is_websocket = slice_has(flags, 'w');
    return true;
}

/* Each host is parsed once, since the rules are looked up here one by one. */
static void remember(struct history *history, const struct observation *seen)
{
    enum scheme scheme;
    struct destination destination;
    if (!scheme_parse(seen->scheme, &scheme) || destination_parse(scheme, seen->host, &destination))
        return;
    destination.port = seen->port;
    history->destinations[history->count++] = destination;
}

static bool was_observed(const struct history *history, const struct rule *rule)
{
    for (size_t i = 0; i < history->count; i++) {
        const struct destination *seen = &history->destinations[i];
        if (seen->port == rule->port && slice_equal(destination_host(seen), rule->host.name))
            return true;
    }
    return false;
}

static void check(const struct history *history, struct slice yaml)
{
    for (size_t i = 0; i < yaml.length; i++)
        PROPERTY(yaml.data[i] == '\n' || (yaml.data[i] >= ' ' && yaml.data[i] <= '~'));
    struct error error;
    struct policy *policy =
        policy_parse(&(struct policy_source){.file = SLICE("fuzz.yaml"), .text = yaml}, &error);
    PROPERTY(policy && !policy->secret_count);
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written)
        PROPERTY(rule->host.kind == HOST_EXACT && was_observed(history, rule));
    for (const struct service *service = policy->services; service; service = service->next) {
        PROPERTY(was_observed(history, service->strict.first_written));
        for (const struct operation_rule *rule = service->rules; rule; rule = rule->next)
            PROPERTY(!slice_has(rule->pattern, WILDCARD_STAR) &&
                     !slice_has(rule->pattern, WILDCARD_DOUBLE_STAR));
    }
    policy_free(policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_input(data, size);
    struct proposal *proposal = proposal_new();
    /* A request has five spaces. */
    struct history history = {.destinations =
                                  resize_array(NULL, size / 5 + 1, sizeof(struct destination))};
    for (struct observation seen; next_observation(&rest, &seen);) {
        proposal_add(proposal, &seen);
        remember(&history, &seen);
    }
    struct buffer yaml = {0};
    proposal_write(proposal, &yaml);
    check(&history, buffer_slice(&yaml));
    buffer_free(&yaml);
    free(history.destinations);
    proposal_free(proposal);
    return 0;
}
