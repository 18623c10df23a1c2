#include <unistd.h>

#include "cli/commands.h"
#include "cli/policy_options.h"
#include "config/warnings.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"

static const char help[] = "usage: keyhole check [-c FILE] [--allow RULE]...\n"
                           "\n"
                           "Validates a policy and warns about risky rules. Reads no secret.\n"
                           "\n" POLICY_OPTIONS_HELP;

static void print_warning(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static void write_count(struct buffer *line, size_t count, const char *noun, const char *after)
{
    buffer_printf(line, "%zu %s%s%s", count, noun, count == 1 ? "" : "s", after);
}

static bool print_summary(const struct loaded_policy *loaded, size_t warnings, struct error *error)
{
    const struct policy *policy = loaded->policy;
    struct buffer line = {0};
    encode_printable(&line, loaded->path ? loaded->source.file : SLICE("no policy file"));
    buffer_append(&line, SLICE(": ok, "));
    write_count(&line, policy->allow_count, "allow rule", ", ");
    write_count(&line, policy->deny_count, "deny rule", ", ");
    write_count(&line, policy->secret_count, "secret", ", ");
    write_count(&line, warnings, "warning", policy->allow_count ? "\n" : "; nothing is allowed\n");
    bool printed = descriptor_write_all(STDOUT_FILENO, buffer_slice(&line), error);
    buffer_free(&line);
    return printed;
}

int command_check(int argc, char **argv)
{
    struct arguments arguments = {
        .count = argc, .items = argv, .help = help, .usage_status = EXIT_USAGE};
    struct policy_options options = {0};
    while (arguments_next(&arguments)) {
        if (!policy_options_take(&options, &arguments))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);

    struct loaded_policy loaded;
    struct error error;
    int status = EXIT_USAGE;
    if (policy_load(&options, NULL, &loaded, &error)) {
        size_t warnings = policy_warn(loaded.policy, print_warning, NULL);
        status = print_summary(&loaded, warnings, &error) ? EXIT_FINE : EXIT_FAILED;
    }
    if (status != EXIT_FINE)
        report("%s", error.message);
    loaded_policy_free(&loaded);
    policy_options_free(&options);
    return status;
}
