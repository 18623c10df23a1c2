#include "cli/run/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/unbound.h"

enum {
    METHOD_WIDTH = 16,
    HOST_WIDTH = 253,
    PATH_WIDTH = 60,
    SUGGESTION_LIMIT = 400,
    RULES_PER_HOST = 3,
    PORT_SSH = 22,
    PORT_DNS = 53,
};

/* Lines with the same advice are one: the user has one decision to make about them. */
static void add_line(struct summary_lines *lines, const char *text, const char *advice)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *known = lines->items[i].advice;
        if (advice && known ? strcmp(known, advice) == 0
                            : strcmp(lines->items[i].text, text) == 0) {
            lines->items[i].count++;
            return;
        }
    }
    if (lines->count == SUMMARY_LINE_LIMIT) {
        lines->left_out++;
        return;
    }
    lines->items[lines->count].text = copy_string(text);
    lines->items[lines->count].advice = advice ? copy_string(advice) : NULL;
    lines->items[lines->count++].count = 1;
}

static void put_clipped(struct buffer *line, struct slice text, size_t width)
{
    encode_printable(line, slice_take(text, width));
    if (text.length > width)
        buffer_append(line, SLICE("..."));
}

/* Each path has a rule of its own, so one busy host would otherwise take every line. */
static void add_rule(struct summary_lines *lines, struct slice host, const char *text,
                     const char *advice)
{
    size_t others = 0;
    for (size_t i = 0; i < lines->count; i++)
        others += lines->items[i].host && slice_is(host, lines->items[i].host) &&
                  strcmp(lines->items[i].advice, advice) != 0;
    if (others < RULES_PER_HOST) {
        size_t count = lines->count;
        add_line(lines, text, advice);
        if (lines->count > count)
            lines->items[count].host = format_string("%.*s", SLICE_PRINT(host));
        return;
    }
    SCOPED(buffer_free) struct buffer rest = {0};
    buffer_append(&rest, SLICE("for more refusals at "));
    put_clipped(&rest, host, HOST_WIDTH);
    buffer_append(&rest, SLICE(", `keyhole log --suggest` prints rules"));
    add_line(lines, buffer_string(&rest), NULL);
}

static void describe_request(struct buffer *line, const struct audit_record *record)
{
    if (!record->host.length) {
        buffer_append(line, SLICE("a request"));
        return;
    }
    if (record->method.length) {
        put_clipped(line, record->method, METHOD_WIDTH);
        buffer_put_u8(line, ' ');
    }
    if (record->scheme.length) {
        put_clipped(line, record->scheme, METHOD_WIDTH);
        buffer_append(line, SLICE("://"));
    }
    put_clipped(line, record->host, HOST_WIDTH);
    if (record->port && record->port != (slice_is(record->scheme, "http") ? 80 : 443))
        buffer_printf(line, ":%u", record->port);
    put_clipped(line, record->path, PATH_WIDTH);

    struct slice first;
    struct slice others;
    if (slice_cut(record->operations, '\n', &first, &others)) {
        buffer_append(line, SLICE(" ("));
        put_clipped(line, first, PATH_WIDTH);
        buffer_append(line, others.length ? SLICE(", ...)") : SLICE(")"));
    }
}

static void warn_of_host_port(struct buffer *advice, const struct audit_record *record)
{
    if (host_is_localhost(record->host))
        buffer_append(advice, SLICE(" (warning: that " HOST_PORT_WARNING ")"));
}

static void add_refused_port(struct summary_lines *lines, const struct audit_record *record)
{
    SCOPED(buffer_free) struct buffer line = {0};
    SCOPED(buffer_free) struct buffer name = {0};
    put_clipped(&name, record->host.length ? record->host : SLICE("HOST"), HOST_WIDTH);
    const char *host = buffer_string(&name);
    buffer_printf(&line, "refused a connection to port %u", record->port);
    if (record->host.length)
        buffer_printf(&line, " of %s", host);
    buffer_printf(&line, ": %s; ", refusal_code(record->refusal));
    if (record->port == PORT_DNS)
        buffer_append(&line, SLICE("only the DNS server in the sandbox's resolv.conf answers"));
    else if (record->port == PORT_SSH)
        buffer_printf(&line, "for SSH, allow it: --allow tcp://%s:22", host);
    else
        buffer_printf(&line, "allow it: --allow tcp://%s:%u, or if it is HTTPS, --allow %s:%u",
                      host, record->port, host, record->port);
    if (record->port != PORT_DNS)
        warn_of_host_port(&line, record);
    add_line(lines, buffer_string(&line), NULL);
}

/* That is how a tunnel ends if the command exits before the origin has closed its side. */
static bool is_expired_tunnel(const struct audit_record *record)
{
    enum scheme scheme = SCHEME_HTTPS;
    return record->refusal == REFUSAL_TIMEOUT && (record->bytes_up || record->bytes_down) &&
           (!scheme_parse(record->scheme, &scheme) || scheme_is_tunnel(scheme));
}

void summary_begin_learning(struct summary *summary)
{
    summary->proposal = proposal_new();
    report("LEARNING: this command can reach EVERY PUBLIC HOST over HTTP and HTTPS, and send it "
           "whatever it can read.");
    report("Only the policy's deny, ask and limits hold it back. Secrets go nowhere new.");
}

/* Without a last one that the record has cut short. */
static struct slice whole_operations(const struct audit_record *record)
{
    struct slice lines = record->operations;
    while (lines.length && !slice_ends_with(lines, SLICE("\n")))
        lines.length--;
    return lines;
}

/* Keeps what only learning allowed, if the origin answered. */
static void learn(struct proposal *proposal, const struct audit_record *record)
{
    if (!record->learned || (record->refusal && !record->bytes_down))
        return;
    proposal_add(proposal, &(struct observation){
                               .method = record->method,
                               .scheme = record->scheme,
                               .host = record->host,
                               .port = record->port,
                               .path = record->path,
                               .has_body = record->has_body,
                               .is_websocket = record->is_websocket,
                               .operations = whole_operations(record),
                           });
}

void summary_add_record(void *context, const struct audit_record *record)
{
    struct summary *summary = context;
    summary->tokens = token_usage_sum(summary->tokens, record->new_tokens);
    if (record->is_early)
        return;
    if (summary->proposal)
        learn(summary->proposal, record);
    if (record->refusal == REFUSAL_NONE || record->is_quiet || is_expired_tunnel(record))
        return;
    if (slice_is(record->scheme, "tcp") && record->refusal == REFUSAL_NOT_ALLOWED) {
        add_refused_port(&summary->ports, record);
        return;
    }

    SCOPED(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s ", record->allowed ? "failed" : "refused");
    describe_request(&line, record);
    buffer_printf(&line, ": %s", refusal_code(record->refusal));

    /* A rule that was cut would be another rule, so a long one is left out. */
    SCOPED(buffer_free) struct buffer advice = {0};
    bool has_advice = record->suggestion.length && record->suggestion.length <= SUGGESTION_LIMIT;
    if (has_advice) {
        buffer_append(&advice, SLICE("to allow it: "));
        suggestion_write_flag(record->suggestion, &advice);
        warn_of_host_port(&advice, record);
    } else if (record->carried.length) {
        buffer_append(&line, SLICE(", it carries the placeholder of "));
        put_clipped(&line, record->carried, PATH_WIDTH);
        buffer_append(&line, SLICE(", which may not go there"));
    } else if (record->unbound.length) {
        buffer_append(&line, SLICE(", it carries a masked value"));
        unbound_write_advice(&advice, record->unbound, record->host, record->port,
                             slice_is(record->scheme, "http"));
    } else if (record->refusal == REFUSAL_LIMIT && record->rule.length) {
        buffer_append(&advice, SLICE("to allow more, raise the limit on \""));
        put_clipped(&advice, record->rule, SUGGESTION_LIMIT);
        buffer_put_u8(&advice, '"');
    } else if (record->refusal == REFUSAL_DENIED && record->operations.length &&
               !record->rule.length) {
        buffer_append(&line, SLICE("; `keyhole log --suggest` prints a rule for it"));
    } else if (record->refusal == REFUSAL_NOT_APPROVED && record->approval.length) {
        buffer_append(&line, SLICE(", the answer in `keyhole approve` was no"));
    } else if (record->refusal == REFUSAL_NOT_APPROVED) {
        buffer_append(&line, SLICE("; to answer such requests, keep `keyhole approve` running in "
                                   "another terminal"));
    } else {
        buffer_printf(&line, ", %s", refusal_meaning(record->refusal));
    }

    if (has_advice && suggestion_is_rule(record->suggestion))
        add_rule(&summary->refusals, record->host, buffer_string(&line), buffer_string(&advice));
    else
        add_line(&summary->refusals, buffer_string(&line),
                 buffer_length(&advice) ? buffer_string(&advice) : NULL);
}

void summary_add_notice(void *context, const char *text)
{
    struct summary *summary = context;
    add_line(&summary->notices, text, NULL);
}

static void print_lines(const struct summary_lines *lines, const char *what)
{
    for (size_t i = 0; i < lines->count; i++) {
        SCOPED(buffer_free) struct buffer line = {0};
        buffer_append(&line, slice_of(lines->items[i].text));
        if (lines->items[i].count > 1)
            buffer_printf(&line, " (and %" PRIu64 " more like it)", lines->items[i].count - 1);
        if (lines->items[i].advice)
            buffer_printf(&line, "; %s", lines->items[i].advice);
        report("%s", buffer_string(&line));
    }
    if (lines->left_out)
        report("and %" PRIu64 " more %s", lines->left_out, what);
}

void summary_print(const struct summary *summary)
{
    print_lines(&summary->refusals, "in the audit log");
    print_lines(&summary->ports, "refused connections in the audit log");
    print_lines(&summary->notices, "notices");
    if (token_usage_total(summary->tokens)) {
        SCOPED(buffer_free) struct buffer line = {0};
        token_usage_describe(summary->tokens, &line);
        report("%s", buffer_string(&line));
    }
}

void summary_print_learned(const struct summary *summary)
{
    if (!summary->proposal)
        return;
    SCOPED(buffer_free) struct buffer yaml = {0};
    proposal_write(summary->proposal, &yaml);
    report("LEARNING was on: the command could reach every public host.");
    if (buffer_length(&yaml)) {
        report("It used these beyond the policy. Read them, and add those that you want to it:");
        (void)fprintf(stderr, "\n%s", buffer_string(&yaml));
    } else {
        report("No request beyond the policy was answered, so there are no rules to add.");
    }
}

static void free_lines(struct summary_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        free(lines->items[i].text);
        free(lines->items[i].advice);
        free(lines->items[i].host);
    }
}

void summary_free(struct summary *summary)
{
    free_lines(&summary->refusals);
    free_lines(&summary->ports);
    free_lines(&summary->notices);
    proposal_free(summary->proposal);
    *summary = (struct summary){0};
}
