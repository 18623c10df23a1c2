#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/preset.h"
#include "config/state.h"
#include "lib/base/file.h"
#include "supervisor/mirrors/mirrors.h"

static const char help[] =
    "usage: keyhole init [-c FILE]\n"
    "\n"
    "Writes a starter policy that allows the registries that your npm and apt use. It never\n"
    "replaces a file.\n"
    "\n"
    "  -c FILE              where to write it (default: ~/.config/keyhole/policy.yaml)\n"
    "\n"
    "examples:\n"
    "  keyhole init && keyhole check\n"
    "  keyhole init -c ~/policies/ci.yaml\n";

static const char opening[] =
    "# Whatever this policy does not allow is refused. `keyhole check --print` shows what the\n"
    "# presets allow, and `keyhole explain URL` what is decided for one request.\n"
    "version: 1\n"
    "\n"
    "# A preset's key comes from the store: keyhole secret set ANTHROPIC_API_KEY\n"
    "presets:\n";

static const char closing[] =
    "\n"
    "# [METHOD,... ][scheme://]host[:port][/path]. deny beats allow.\n"
    "allow:\n"
    "  # - GET,HEAD docs.example.com\n"
    "deny:\n"
    "  # - DELETE api.example.com\n"
    "\n"
    "# Ceilings on what all runs of this policy use. A limit allows nothing by itself.\n"
    "limits:\n"
    "  # - {rule: api.example.com, requests: 600, per: 1h}\n"
    "  # - {rule: api.anthropic.com, tokens: 20M, per: 1d}\n"
    "  # - {rule: \"*\", bytes_up: 500MiB, per: 1h}\n"
    "\n"
    "# The agent gets a placeholder in the variable, and the real value goes only where `to` "
    "says.\n"
    "secrets:\n"
    "  # BILLING_KEY:\n"
    "  #   to: [api.example.com/v1/**]\n"
    "\n"
    "# A host at a private address, as a company's mirror often is, must also be opened here.\n"
    "upstream:\n"
    "  # private: {mirror.example.com: [10.0.0.0/8]}\n";

static void write_mirrors(struct buffer *policy, const char *preset)
{
    SCOPED(words_free) struct words urls = {0};
    struct error error;
    if (!mirrors_find(preset, &urls, &error)) {
        report("the %s preset is left for you to fill in: %s", preset, error.message);
        buffer_printf(policy, "  # - %s=mirror.example.com\n", preset);
    }
    for (size_t i = 0; i < urls.count; i++)
        buffer_printf(policy, "  - %s=%s\n", preset, urls.items[i]);
}

static void write_policy(struct buffer *policy)
{
    buffer_append(policy, slice_of(opening));
    for (size_t i = 0; i < preset_count; i++) {
        const char *name = presets[i].name;
        if (strcmp(name, "npm") == 0 || strcmp(name, "apt") == 0)
            write_mirrors(policy, name);
        else if (mirrors_can_find(name))
            buffer_printf(policy, "  # - %s=mirror.example.com  # or no host, for your own\n",
                          name);
        else if (strcmp(name, "mcp") == 0)
            buffer_printf(policy, "  # - mcp=https://mcp.example.com/mcp  # see keyhole login\n");
        else if (preset_takes_repository(&presets[i]))
            buffer_printf(policy,
                          "  # - %s  # for the working folder's origin, or add =OWNER/REPO\n",
                          presets[i].name);
        else
            buffer_printf(policy, "  # - %s\n", presets[i].name);
    }
    buffer_append(policy, slice_of(closing));
}

/* O_EXCL also refuses a link, wherever it leads. */
static bool create(const char *path, struct slice text, struct error *error)
{
    SCOPED_DESCRIPTOR file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno == EEXIST
                   ? error_set(error, "%s already exists; edit it, or name a new file with -c",
                               path)
                   : error_system(error, "cannot create %s", path);
    bool ok = descriptor_write_all(file, text, error) &&
              (fsync(file) == 0 || error_system(error, "cannot write %s", path));
    if (!ok)
        (void)unlink(path);
    return ok;
}

int command_init(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    const char *chosen = NULL;
    while (arguments_next(&arguments)) {
        if (!arguments_value(&arguments, "-c", &chosen))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);

    struct error error;
    SCOPED_STRING path = chosen ? copy_string(chosen) : default_policy_path(&error);
    if (!path ||
        (!chosen && !folder_make(PATH("%.*s", (int)(strrchr(path, '/') - path), path), &error)))
        return command_finish(false, &error);
    SCOPED(buffer_free) struct buffer policy = {0};
    write_policy(&policy);
    if (!create(path, buffer_slice(&policy), &error))
        return command_finish(false, &error);
    print_line("wrote ", path);
    return EXIT_FINE;
}
