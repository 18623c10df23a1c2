/* Turns observed operations into rules that name exactly those. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/advice/proposal_uses.h"
#include "config/policy.h"
#include "lib/base/encoding.h"
#include "policy/git_request.h"
#include "policy/ssh_rules.h"
#include "policy/suggestion.h"

/* The key of a service's list for each kind that has rules. */
static const char *const list_keys[OPERATION_KIND_COUNT] = {
    [OPERATION_PUSH] = "push",           [OPERATION_DELETE] = "delete",
    [OPERATION_TOOL] = "allow",          [OPERATION_RESOURCE] = "resources",
    [OPERATION_PROMPT] = "prompts",      [OPERATION_SERVER_TOOL] = "allow",
    [OPERATION_PUSH_OPTION] = "options", [OPERATION_COMMAND] = "allow",
    [OPERATION_SESSION] = "sessions",
};

static enum protocol protocol_of(const struct listed_name *listed)
{
    return operation_terms[listed->kind].protocol;
}

static bool write_service(const struct observation *observation, enum protocol protocol,
                          struct buffer *service)
{
    struct destination destination;
    struct observation tunnel = *observation;
    tunnel.scheme = slice_is(tunnel.scheme, "ssh") ? SLICE("tcp") : tunnel.scheme;
    if (!observation_read_destination(&tunnel, &destination))
        return false;
    if (protocol == PROTOCOL_SSH) {
        ssh_account_write(slice_drop(observation->path, strlen("/~")), &destination, service);
        return true;
    }
    destination = git_web_destination(&destination);
    suggestion_write_destination(&destination, service);
    if (protocol == PROTOCOL_MODEL)
        return true;
    struct slice path = observation->path;
    if (protocol == PROTOCOL_GIT)
        path = slice_without_suffix(slice_without_suffix(path, SLICE("/git-receive-pack")),
                                    SLICE(".git"));
    SCOPED(buffer_free) struct buffer pattern = {0};
    if (!suggestion_spell_path(path, &pattern))
        return false;
    suggestion_write_pattern(&destination, buffer_slice(&pattern), service);
    return true;
}

static char *quote(struct slice text)
{
    SCOPED(buffer_free) struct buffer quoted = {0};
    encode_json_string(&quoted, text);
    return copy_string(buffer_string(&quoted));
}

static bool makes_valid_rule(const struct listed_name *listed)
{
    SCOPED_STRING text = format_string("%s: {%s: {%s: [%s]}}", protocol_keys[protocol_of(listed)],
                                       listed->service, list_keys[listed->kind], listed->name);
    struct error ignored;
    struct policy *alone = policy_parse(&(struct policy_source){.text = slice_of(text)}, &ignored);
    bool is_valid = alone != NULL;
    policy_free(alone);
    return is_valid;
}

static int compare_names(const void *first, const void *second)
{
    const struct listed_name *a = first;
    const struct listed_name *b = second;
    int order = (int)protocol_of(a) - (int)protocol_of(b);
    order = order ? order : strcmp(a->service, b->service);
    order = order ? order : (int)a->kind - (int)b->kind;
    return order ? order : strcmp(a->name, b->name);
}

static void add(struct proposal *proposal, const struct observation *observation,
                struct operation operation)
{
    SCOPED(buffer_free) struct buffer service = {0};
    /* A pattern has no way to write a plain star. A quote begins a name that the log escaped. */
    if (slice_has(operation.name, '*') || slice_starts_with(operation.name, SLICE("\"")) ||
        !write_service(observation, operation_terms[operation.kind].protocol, &service)) {
        proposal->names_left_out++;
        return;
    }
    struct listed_name listed = {operation.kind, quote(buffer_slice(&service)),
                                 operation.name.length ? quote(operation.name) : copy_string("")};
    bool is_new = true;
    for (size_t i = 0; is_new && i < proposal->name_count; i++)
        is_new = compare_names(&proposal->names[i], &listed) != 0;
    if (is_new && proposal->name_count < PROPOSAL_OPERATION_LIMIT && makes_valid_rule(&listed)) {
        proposal->names[proposal->name_count++] = listed;
        return;
    }
    proposal->names_left_out += is_new;
    free(listed.service);
    free(listed.name);
}

void proposal_add_operations(struct proposal *proposal, const struct observation *observation)
{
    struct operation operation;
    for (struct slice rest = observation->operations, line; slice_next(&rest, '\n', &line);) {
        /* A rule for the URL alone would allow every tool, so a server is listed even if idle. */
        if (slice_is(line, "method tools/list"))
            add(proposal, observation, (struct operation){.kind = OPERATION_TOOL});
        else if (operation_parse(line, &operation) && list_keys[operation.kind])
            add(proposal, observation, operation);
    }
}

void proposal_write_operations(struct proposal *proposal, struct buffer *yaml)
{
    qsort(proposal->names, proposal->name_count, sizeof *proposal->names, compare_names);
    for (size_t i = 0; i < proposal->name_count; i++) {
        const struct listed_name *listed = &proposal->names[i];
        bool starts = i == 0 || protocol_of(listed) != protocol_of(listed - 1);
        if (starts)
            buffer_printf(yaml, "%s%s:\n", buffer_length(yaml) ? "\n" : "",
                          protocol_keys[protocol_of(listed)]);
        starts = starts || strcmp(listed->service, listed[-1].service) != 0;
        if (starts)
            buffer_printf(yaml, "  %s:\n", listed->service);
        if (!listed->name[0])
            continue;
        if (starts || listed->kind != listed[-1].kind || !listed[-1].name[0])
            buffer_printf(yaml, "    %s:\n", list_keys[listed->kind]);
        buffer_printf(yaml, "      - %s\n", listed->name);
    }
    if (proposal->names_left_out)
        buffer_printf(yaml,
                      "\n# Operations left out, as too many or too odd to name: %" PRIu64 "\n",
                      proposal->names_left_out);
}
