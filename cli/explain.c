#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "config/preset.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "policy/inquiry.h"

enum {
    SHOWN_LIMIT = 200,
    READ_SIZE = 64 * 1024,
};

static const char help[] =
    "usage: keyhole explain [OPTION]... URL... | -\n"
    "\n"
    "Says what the policy decides for each URL, with no network and no secret read.\n"
    "A tunnel is written tls://HOST[:PORT] or tcp://HOST:PORT, and a login\n"
    "ssh://USER@HOST[:PORT] or postgres://USER@HOST[:PORT]/DATABASE.\n"
    "With -, reads one URL a line. Exits with 1 if any is refused or needs approval.\n"
    "\n" POLICY_OPTIONS_HELP POLICY_PUSH_HELP
    "  --method METHOD      judge this method (default: GET, or POST with an operation)\n"
    "  --operation TEXT     also judge this: 'push REF', 'create REF', 'delete REF',\n"
    "                       'tool NAME', 'resource URI', 'prompt NAME', 'server-tool NAME',\n"
    "                       or for SSH 'command TEXT' or 'session NAME'\n"
    "  --address IP         also judge this address, as if the host had resolved to it\n"
    "  --json               print one JSON object a line\n"
    "\n"
    "examples:\n"
    "  keyhole explain -c policy.yaml https://api.example.com/v1/x\n"
    "  keyhole explain --operation 'push main' https://git.example.com/acme/app\n"
    "  keyhole explain --preset github --method POST --json - < urls.txt\n";

struct inquiry {
    const struct policy *policy;
    const char *method;
    struct address address;     /* unset without --address */
    struct operation operation; /* its name is empty without --operation */
    char *full_ref;
    bool json;
    bool any_refused;
    struct buffer output;
    struct url_answer answer;
};

static void write_secrets(const struct policy *policy, secret_set secrets,
                          void (*encode)(struct buffer *, struct slice), struct buffer *output)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (secrets >> i & 1) {
            encode(output, policy->secrets[i].name);
            if (secrets >> i > 1)
                buffer_put_u8(output, ',');
        }
    }
    if (policy_own_secrets(policy, secrets) != secrets)
        encode(output, SLICE("(captured)"));
}

static const char *decision_word(struct decision decision)
{
    if (decision_asks(decision))
        return "ask";
    return decision.refusal ? "deny" : "allow";
}

static void write_json(const struct policy *policy, const struct url_answer *answer,
                       struct buffer *output)
{
    const struct decision *decision = &answer->decision;
    const struct destination *destination = answer->request.destination;
    buffer_printf(output, "{\"decision\":\"%s\"", decision_word(*decision));
    json_put_text(output, "reason",
                  slice_of(decision_asks(*decision) ? NULL : refusal_code(decision->refusal)));
    json_put_text(output, "rule", decision->rule);
    if (destination) {
        json_put_text(output, "scheme", slice_of(scheme_name(destination->scheme)));
        json_put_text(output, "host", destination_host(destination));
        buffer_printf(output, ",\"port\":%u", destination->port);
    } else {
        buffer_append(output, SLICE(",\"scheme\":null,\"host\":null,\"port\":null"));
    }
    buffer_append(output, SLICE(",\"secrets\":["));
    write_secrets(policy, decision->usable, encode_json_string, output);
    buffer_append(output, SLICE("]}\n"));
}

/* A URL does not show which key would go with it, so there is advice for each. */
static void write_advice(const struct policy *policy, const struct request *request,
                         struct buffer *output)
{
    SCOPED(buffer_free) struct buffer suggestion = {0};
    policy_suggest(policy, request, 0, &suggestion);
    if (!buffer_length(&suggestion))
        return;
    buffer_append(output, SLICE("; to allow it: "));
    suggestion_write_flag(buffer_slice(&suggestion), output);
    if (!suggestion_is_rule(buffer_slice(&suggestion)))
        return;
    for (secret_set rest =
             policy_own_secrets(policy, policy_secrets_at(policy, request->destination));
         rest; rest &= rest - 1) {
        buffer_clear(&suggestion);
        policy_suggest(policy, request, rest & -rest, &suggestion);
        if (!buffer_length(&suggestion))
            continue;
        buffer_append(output, SLICE(", or "));
        suggestion_write_flag(buffer_slice(&suggestion), output);
    }
}

static void write_text(const struct policy *policy, struct slice text,
                       const struct url_answer *answer, struct buffer *output)
{
    const struct decision *decision = &answer->decision;
    buffer_printf(output, "%-6s", decision_word(*decision));
    encode_printable(output, slice_take(text, SHOWN_LIMIT));
    if (text.length > SHOWN_LIMIT)
        buffer_append(output, SLICE("..."));
    if (decision_is_final(*decision))
        buffer_printf(output, "  %s: %s", refusal_code(decision->refusal),
                      decision->detail ? decision->detail : refusal_meaning(decision->refusal));
    if (decision->refusal == REFUSAL_MALFORMED && !answer->request.destination)
        buffer_append(output, SLICE("; write a whole URL in ASCII, like https://example.com/path"));
    if (decision->rule.length)
        buffer_printf(output, "  rule: %.*s", SLICE_PRINT(decision->rule));
    if (decision->usable) {
        buffer_append(output, SLICE("  secrets: "));
        write_secrets(policy, decision->usable, encode_printable, output);
    }
    if (decision->refusal == REFUSAL_NOT_ALLOWED)
        write_advice(policy, &answer->request, output);
    buffer_put_u8(output, '\n');
}

static void explain(struct inquiry *inquiry, struct slice text)
{
    const struct policy *policy = inquiry->policy;
    struct url_answer *answer = &inquiry->answer;
    policy_decide_url(policy, text, (struct request){.method = slice_of(inquiry->method)}, answer);
    if (inquiry->operation.name.length)
        url_answer_add_operation(policy, inquiry->operation, answer);
    url_answer_guard(policy, &inquiry->address, answer);
    inquiry->any_refused |= answer->decision.refusal != REFUSAL_NONE;
    if (inquiry->json)
        write_json(policy, answer, &inquiry->output);
    else
        write_text(policy, text, answer, &inquiry->output);
}

static bool flush(struct inquiry *inquiry, struct error *error)
{
    bool written = descriptor_write_all(STDOUT_FILENO, buffer_slice(&inquiry->output), error);
    buffer_clear(&inquiry->output);
    return written;
}

static void explain_line(struct inquiry *inquiry, struct buffer *line, bool is_first)
{
    struct slice text = buffer_slice(line);
    struct slice byte_order_mark = SLICE("\xef\xbb\xbf");
    if (is_first && slice_starts_with(text, byte_order_mark))
        text = slice_drop(text, byte_order_mark.length);
    explain(inquiry, slice_take(text, text.length - slice_ends_with(text, SLICE("\r"))));
    buffer_clear(line);
}

/* Answers before each wait for input, so that a program can ask one URL at a time. */
static bool explain_input(struct inquiry *inquiry, struct buffer *line, struct error *error)
{
    char chunk[READ_SIZE];
    size_t answered = 0;
    for (ssize_t count; (count = read(STDIN_FILENO, chunk, sizeof chunk)) != 0;) {
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot read standard input");
        struct slice rest = slice_bytes(chunk, count < 0 ? 0 : (size_t)count);
        while (rest.length) {
            struct slice piece;
            bool ends_line = slice_cut(rest, '\n', &piece, &rest);
            /* Enough of a huge line is kept for it to be refused as too large. */
            buffer_append(line, slice_take(piece, 2 * URL_LIMIT - buffer_length(line)));
            if (ends_line)
                explain_line(inquiry, line, answered++ == 0);
        }
        if (!flush(inquiry, error))
            return false;
    }
    if (buffer_length(line))
        explain_line(inquiry, line, answered == 0);
    return true;
}

static bool explain_operands(struct inquiry *inquiry, const struct arguments *arguments,
                             struct error *error)
{
    SCOPED(buffer_free) struct buffer line = {0};
    for (int i = arguments->next; i < arguments->count; i++) {
        if (strcmp(arguments->items[i], "-") != 0)
            explain(inquiry, slice_of(arguments->items[i]));
        else if (!explain_input(inquiry, &line, error))
            return false;
    }
    return flush(inquiry, error);
}

static void read_operation(const struct arguments *arguments, struct slice text,
                           struct inquiry *inquiry)
{
    struct operation *operation = &inquiry->operation;
    const struct slice create = SLICE("create ");
    if (slice_starts_with(text, create))
        *operation =
            (struct operation){OPERATION_PUSH, slice_drop(text, create.length), .is_own = true};
    else if (!operation_parse(text, operation))
        operation->name.length = 0;
    enum protocol protocol =
        operation->name.length ? operation_terms[operation->kind].protocol : PROTOCOL_NONE;
    if (protocol == PROTOCOL_NONE)
        arguments_fail(arguments, "--operation takes a kind and a name, such as 'tool search'");
    if (operation_names_ref(operation->kind) &&
        !slice_starts_with(operation->name, SLICE("refs/"))) {
        inquiry->full_ref = format_string("refs/heads/%.*s", SLICE_PRINT(operation->name));
        operation->name = slice_of(inquiry->full_ref);
    }
}

static void read_arguments(struct arguments *arguments, struct policy_options *options,
                           struct inquiry *inquiry)
{
    const char *address = NULL;
    const char *operation = NULL;
    while (arguments_next(arguments)) {
        if (!arguments_switch(arguments, "--json", &inquiry->json) &&
            !arguments_value(arguments, "--method", &inquiry->method) &&
            !arguments_value(arguments, "--operation", &operation) &&
            !arguments_value(arguments, "--address", &address) &&
            !policy_push_take(options, arguments) && !policy_options_take(options, arguments))
            arguments_reject(arguments);
    }
    if (operation)
        read_operation(arguments, slice_of(operation), inquiry);
    if (!inquiry->method)
        inquiry->method = operation ? "POST" : "GET";
    if (!slice_is_http_token(slice_of(inquiry->method)))
        arguments_fail(arguments, "--method takes one HTTP method, such as POST");
    if (address && !address_parse(slice_of(address), &inquiry->address))
        arguments_fail(arguments, "--address takes a dotted quad, or IPv6 without brackets");
    if (arguments->next >= arguments->count)
        arguments_fail(arguments, "name a URL, or - to read them from standard input");
    for (int i = arguments->next; i < arguments->count; i++) {
        const char *operand = arguments->items[i];
        if (operand[0] == '-' && operand[1] != '\0')
            arguments_fail(arguments, "%s is not a URL; put flags before the URLs", operand);
    }
}

int command_explain(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    SCOPED(policy_options_free) struct policy_options options = {0};
    struct inquiry inquiry = {0};
    read_arguments(&arguments, &options, &inquiry);
    policy_options_use_working_folder(&options);

    SCOPED(loaded_policy_free) struct loaded_policy loaded = {0};
    struct error error;
    int status = EXIT_USAGE;
    if (policy_load(&options, NULL, &loaded, &error)) {
        if (!presets_check_repository(loaded.policy, &error))
            report("warning: %s", error.message);
        inquiry.policy = loaded.policy;
        status = explain_operands(&inquiry, &arguments, &error) ? EXIT_FINE : EXIT_FAILED;
    }
    if (status != EXIT_FINE)
        report("%s", error.message);
    else if (inquiry.any_refused)
        status = EXIT_FAILED;

    free(inquiry.full_ref);
    buffer_free(&inquiry.output);
    buffer_free(&inquiry.answer.target);
    return status;
}
