#include <unistd.h>

#include "cli/advice/warnings.h"
#include "cli/commands.h"
#include "cli/policy_options.h"
#include "config/preset.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/net/bundle.h"
#include "policy/limit.h"

static const char help[] =
    "usage: keyhole check [OPTION...]\n"
    "\n"
    "Validates a policy and warns about risky rules. Reads no secret.\n"
    "\n" POLICY_OPTIONS_HELP POLICY_FOLDER_HELP
    "  --print              first print the policy and each of its presets in full\n"
    "\n"
    "examples:\n"
    "  keyhole check -c policy.yaml\n"
    "  keyhole check --preset github --print\n";

static void print_warning(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static void write_count(struct buffer *line, size_t count, const char *noun, const char *after)
{
    buffer_printf(line, "%zu %s%s%s", count, noun, count == 1 ? "" : "s", after);
}

static void write_preset(struct buffer *output, const struct preset_use *use)
{
    buffer_append(output, SLICE("--- # preset "));
    encode_printable(output, slice_of(use->preset->name));
    if (use->secret.length)
        buffer_printf(output, ", with the secret %s", use->secret.data);
    buffer_printf(output, "\n%s", use->text.data);
    if (!slice_ends_with(use->text, SLICE("\n")))
        buffer_put_u8(output, '\n');
}

/* As YAML documents. The parser has refused any control character in the file's text. */
static void write_sources(struct buffer *output, const struct loaded_policy *loaded)
{
    const struct policy_source *source = &loaded->source;
    for (size_t i = 0; loaded->path && i <= source->layer_count; i++) {
        struct policy_layer layer = policy_source_layer(source, i);
        buffer_append(output, i ? SLICE("--- # ") : SLICE("# "));
        encode_printable(output, layer.file);
        buffer_put_u8(output, '\n');
        buffer_append(output, layer.text);
        if (!slice_ends_with(buffer_slice(output), SLICE("\n")))
            buffer_put_u8(output, '\n');
    }
    if (source->allow_count)
        buffer_append(output, SLICE("--- # --allow\nallow:\n"));
    for (size_t i = 0; i < source->allow_count; i++) {
        buffer_append(output, SLICE("  - "));
        encode_json_string(output, source->allow[i]);
        buffer_put_u8(output, '\n');
    }
    for (const struct preset_use *use = loaded->policy->presets; use; use = use->next)
        write_preset(output, use);
    buffer_append(output, SLICE("# "));
}

static size_t print_warnings(const struct policy *policy)
{
    size_t count = policy_warn(policy, print_warning, NULL);
    struct error lack;
    for (const struct preset_use *use = policy->presets; use; use = use->next) {
        if (use->takes_origin)
            report("in this folder %s covers %s, its origin; for `serve`, name the repository",
                   use->preset->name, use->mirror.host.data);
    }
    if (presets_check_repository(policy, &lack) && presets_check_secrets(policy, &lack))
        return count;
    report("warning: %s", lack.message);
    return count + 1;
}

static bool print_summary(const struct loaded_policy *loaded, bool in_full, struct error *error)
{
    const struct policy *policy = loaded->policy;
    size_t warnings = print_warnings(policy);
    SCOPED(buffer_free) struct buffer line = {0};
    if (in_full)
        write_sources(&line, loaded);
    encode_printable(&line, loaded->path ? loaded->source.file : SLICE("no policy file"));
    for (size_t i = 0; i < loaded->source.layer_count; i++) {
        buffer_append(&line, SLICE(" + "));
        encode_printable(&line, loaded->source.layers[i].file);
    }
    buffer_append(&line, SLICE(": ok, "));
    write_count(&line, policy->allow_count, "allow rule", ", ");
    write_count(&line, policy->deny_count, "deny rule", ", ");
    if (policy->ask_count)
        write_count(&line, policy->ask_count, "ask rule", ", ");
    write_count(&line, policy->secret_count, "secret", ", ");
    if (policy->limits)
        write_count(&line, policy->limits->count, "limit", ", ");
    write_count(&line, warnings, "warning",
                policy->allow_count + policy->ask_count || policy->asks_unknown
                    ? "\n"
                    : "; nothing is allowed\n");
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&line), error);
}

/* With the code that the child processes use, so that what passes here also starts. */
static bool check_ca_file(const struct loaded_policy *loaded, struct error *error)
{
    if (!loaded->policy->ca_file)
        return true;
    SCOPED(buffer_free) struct buffer pem = {0};
    const char *file = loaded->source.layer_count ? "the policy" : loaded->source.file.data;
    if (!policy_read_ca_file(loaded->policy, &pem, error))
        return error_wrap(error, "%s", file);
    X509_STORE *store = roots_new(SLICE(""), buffer_slice(&pem), error);
    if (!store)
        return error_wrap(error, "%s: upstream.ca_file: %s", file, loaded->policy->ca_file);
    X509_STORE_free(store);
    return true;
}

int command_check(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    SCOPED(policy_options_free) struct policy_options options = {0};
    bool in_full = false;
    while (arguments_next(&arguments)) {
        if (!arguments_switch(&arguments, "--print", &in_full) &&
            !policy_folder_take(&options, &arguments) && !policy_options_take(&options, &arguments))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    policy_folder_check_flags(&options, &arguments);
    policy_options_use_working_folder(&options);

    SCOPED(policy_set_free) struct policy_set set = {0};
    struct error error;
    struct words notes = {0};
    int status = policy_set_load(&options, NULL, &set, &notes, &error) ? EXIT_FINE : EXIT_USAGE;
    words_report("warning: ", &notes);
    for (size_t i = 0; status == EXIT_FINE && i < set.count; i++)
        status = check_ca_file(&set.each[i], &error) ? EXIT_FINE : EXIT_USAGE;
    for (size_t i = options.folder ? 1 : 0; status == EXIT_FINE && i < set.count; i++)
        status = print_summary(&set.each[i], in_full, &error) ? EXIT_FINE : EXIT_FAILED;
    if (status != EXIT_FINE)
        report("%s", error.message);
    return status;
}
