/* Writes a proposal as rules, with warnings as comments. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/advice/proposal_uses.h"
#include "cli/advice/relays.h"
#include "config/preset.h"
#include "policy/host_port.h"
#include "policy/rule_index.h"
#include "policy/suggestion.h"

/* The rules for one destination. */
struct listing {
    struct line {
        char *pattern;
        method_set methods;
        const char *secrets;
    } * lines;
    size_t count;
    const struct use *use; /* that is being listed */
};

static void list_pattern(void *context, struct slice pattern)
{
    struct listing *listing = context;
    for (size_t i = 0; i < listing->count; i++) {
        if (slice_is(pattern, listing->lines[i].pattern) &&
            strcmp(listing->lines[i].secrets, listing->use->secrets) == 0) {
            listing->lines[i].methods |= listing->use->methods;
            return;
        }
    }
    listing->lines = resize_array(listing->lines, listing->count + 1, sizeof *listing->lines);
    listing->lines[listing->count++] = (struct line){format_string("%.*s", SLICE_PRINT(pattern)),
                                                     listing->use->methods, listing->use->secrets};
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(((const struct line *)a)->pattern, ((const struct line *)b)->pattern);
}

static void write_relay(void *yaml, const struct rule *rule, const char *text)
{
    (void)rule;
    buffer_printf(yaml, "  # warning: the next rule %s\n", text);
}

static void write_rule(const struct destination *destination, const struct line *line,
                       struct buffer *yaml)
{
    SCOPED(buffer_free) struct buffer rule = {0};
    method_set_write(line->methods, &rule);
    buffer_put_u8(&rule, ' ');
    suggestion_write_destination(destination, &rule);
    suggestion_write_pattern(destination, slice_of(line->pattern), &rule);

    struct slice text = buffer_slice(&rule);
    struct error error;
    struct policy *alone =
        policy_parse(&(struct policy_source){.allow = &text, .allow_count = 1}, &error);
    if (alone) {
        relays_find(alone, alone->index->first_written, write_relay, yaml);
        buffer_printf(yaml, "  - \"%.*s%s%s\"\n", SLICE_PRINT(text),
                      line->secrets[0] ? RULE_WITH : "", line->secrets);
    } else {
        buffer_printf(yaml, "  # left out, as it is not valid: \"%.*s\"\n", SLICE_PRINT(text));
    }
    policy_free(alone);
}

/* Null if there is none. */
static const char *narrowest_preset(const struct proposal *proposal, preset_set candidates)
{
    const struct policy *narrowest = NULL;
    for (size_t i = 0; i < preset_count; i++) {
        const struct policy *preset = proposal->presets[i];
        if (candidates >> i & 1 && (!narrowest || preset->allow_count < narrowest->allow_count))
            narrowest = preset;
    }
    return narrowest ? narrowest->name.data : NULL;
}

/* `uses` share a destination. */
static void write_notes(const struct proposal *proposal, const struct use *uses, size_t count,
                        struct buffer *yaml)
{
    const struct destination *destination = &uses->destination;
    preset_set covering = ~(preset_set)0;
    bool reads_with_body = false;
    for (size_t i = 0; i < count; i++) {
        covering &= uses[i].presets;
        reads_with_body |=
            uses[i].methods & METHODS_THAT_READ && uses[i].methods & ~(method_set)METHODS_THAT_READ;
    }
    const char *preset = narrowest_preset(proposal, covering);
    if (preset)
        buffer_printf(yaml, "  # A preset covers these, and more: --preset %s\n", preset);
    if (reads_with_body)
        buffer_printf(yaml, "  # A GET or HEAD had a body, which needs a second method in its "
                            "rule, such as OPTIONS.\n");
    if (host_is_localhost(destination_host(destination))) {
        buffer_printf(yaml, "  # warning: a rule for this port " HOST_PORT_WARNING "\n");
        return;
    }
    if (destination->scheme == SCHEME_HTTP)
        buffer_printf(yaml, "  # warning: cleartext, which anyone on the way can read and change; "
                            "prefer https\n");
    if (destination->address.family != ADDRESS_NONE &&
        address_classify(&destination->address) != ADDRESS_PUBLIC)
        buffer_printf(yaml,
                      "  # warning: not a public address, so a rule alone does not open it\n");
}

/* The wide rule is the operator's to choose, or an odd request would be a way to get it. */
static void write_unspelt(const struct use *use, struct buffer *yaml)
{
    buffer_printf(yaml, "  # Left out: %" PRIu64 " %s that would need all of \"", use->count,
                  use->count == 1 ? "request" : "requests");
    suggestion_write_destination(&use->destination, yaml);
    buffer_append(yaml, SLICE("\"\n"));
}

static void write_destination(const struct proposal *proposal, struct use *uses, size_t count,
                              struct buffer *yaml)
{
    struct listing listing = {0};
    for (size_t i = 0; i < count; i++) {
        listing.use = &uses[i];
        path_fold_finish(&uses[i].paths, list_pattern, &listing);
    }
    if (listing.count)
        qsort(listing.lines, listing.count, sizeof *listing.lines, compare_lines);

    write_notes(proposal, uses, count, yaml);
    for (size_t i = 0; i < listing.count; i++) {
        write_rule(&uses->destination, &listing.lines[i], yaml);
        free(listing.lines[i].pattern);
    }
    for (size_t i = 0; i < count; i++) {
        if (!uses[i].methods)
            write_unspelt(&uses[i], yaml);
    }
    free(listing.lines);
}

static int compare_uses(const void *first, const void *second)
{
    const struct destination *a = &((const struct use *)first)->destination;
    const struct destination *b = &((const struct use *)second)->destination;
    int order = strcmp(a->host, b->host);
    if (order)
        return order;
    return a->scheme != b->scheme ? (int)a->scheme - (int)b->scheme : a->port - b->port;
}

void proposal_write(struct proposal *proposal, struct buffer *yaml)
{
    struct use *uses = proposal->uses;
    qsort(uses, proposal->use_count, sizeof *uses, compare_uses);
    bool has_rules = false;
    for (size_t i = 0; i < proposal->use_count; i++)
        has_rules |= uses[i].methods != 0;
    if (has_rules)
        buffer_append(yaml, SLICE("allow:\n"));

    for (size_t start = 0, end = 0; start < proposal->use_count; start = end) {
        while (end < proposal->use_count && compare_uses(&uses[start], &uses[end]) == 0)
            end++;
        if (start)
            buffer_put_u8(yaml, '\n');
        write_destination(proposal, &uses[start], end - start, yaml);
    }
    proposal_write_operations(proposal, yaml);
    if (proposal->dropped)
        buffer_printf(yaml,
                      "\n# Incomplete: only %d pairs of host and method are kept, so hosts were "
                      "dropped. Requests left out: %" PRIu64 "\n",
                      PROPOSAL_USE_LIMIT, proposal->dropped);
}
