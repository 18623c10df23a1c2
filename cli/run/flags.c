/* The command line of `keyhole run`. */
#include "cli/commands.h"
#include "cli/policy_options.h"
#include "cli/run/run.h"
#include "config/resource_limits.h"
#include "policy/isolation.h"
#include "sandbox/workspace/storage.h"

static const char help[] =
    "usage: keyhole run [FLAG]... -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs a command in a sandbox whose only way out is the proxy. It sees the system's\n"
    "folders, the working folder and a home of its own, and gets placeholders for secrets.\n"
    "Afterwards `keyhole diff` shows what it changed, and `keyhole undo` puts that back.\n"
    "For claude, codex or gemini with no policy, it proposes one, and keeps it for this folder.\n"
    "\n" POLICY_OPTIONS_HELP POLICY_PUSH_HELP VIA_HELP
    "  --share PATH         also show this, read-only; may be repeated\n"
    "  --share-rw PATH      the same, writable\n" PORTS_HELP
    "  --review             hold every change until `keyhole apply`\n"
    "  --name NAME          the run's name in the log; each name has a review of its own\n"
    "  --hide PATH          keep this from the command; a pattern such as '*.pem'; may be "
    "repeated\n"
    "  --reveal PATH        show this as it is, keys and all; may be repeated\n"
    "  --env NAME[=VALUE]   pass on or set a variable; may be repeated\n"
    "  --isolation KIND     `namespace` (the default), or a kernel of its own: `gvisor` or `vm`\n"
    "  --emulate            for `vm`: software emulation, which is slow and no security boundary\n"
    "  --kernel FOLDER      for `vm`: boot the kernel package that is unpacked there\n"
    "  --memory SIZE        limit the command's memory, such as 4GiB; needs cgroup v2\n"
    "  --processes N        likewise its processes and threads (default: 8192 at most)\n"
    "  --cpus N             likewise its CPU time, such as 2 or 0.5\n"
    "  --unknown WHAT       `refuse` what no rule names (the default), or `ask` about it\n"
    "  --learn              let EVERY public host through on ports 80 and 443, and afterwards\n"
    "                       print rules for what was used; only for a command that you trust\n"
    "  --no-secrets         load no secret; requests to their hosts are refused\n"
    "  --no-settings        do not copy in your agent's instructions, skills and settings\n"
    "  --audit FILE         the audit log (default: audit.jsonl in the state folder)\n"
    "  --workers N          threads in the proxy and in the broker (default: 1)\n"
    "\n"
    "The exit status is the command's, or 125 if keyhole itself failed.\n"
    "\n"
    "examples:\n"
    "  keyhole run -- claude\n"
    "  keyhole run --preset anthropic --preset github -- claude\n"
    "  keyhole run --allow 'GET example.com' -- curl https://example.com/\n"
    "  keyhole run --learn -- ./build.sh\n";

void run_add_share(struct run *run, struct share share)
{
    run->shares = resize_array(run->shares, run->share_count + 1, sizeof *run->shares);
    run->shares[run->share_count++] = share;
}

static bool take_share(struct run *run, struct arguments *arguments, const char *flag,
                       bool writable)
{
    const char *path = NULL;
    if (!arguments_value(arguments, flag, &path))
        return false;
    run_add_share(run, (struct share){path, writable});
    return true;
}

static bool take_limit(struct run *run, struct arguments *arguments)
{
    static const char *const flags[] = {"--memory", "--processes", "--cpus"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const char *value = NULL;
        struct error error;
        if (!arguments_value(arguments, flags[i], &value))
            continue;
        if (!resource_limit_parse(flags[i] + strlen("--"), slice_of(value), &run->limits, &error))
            arguments_fail(arguments, "%s %s", flags[i], error.message);
        return true;
    }
    return false;
}

static void take_unknown(struct run *run, const struct arguments *arguments, const char *word)
{
    run->policy_options.unknown = unknown_parse(slice_of(word));
    if (!run->policy_options.unknown)
        arguments_fail(arguments, "--unknown takes refuse or ask");
}

void run_read_flags(struct run *run, int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_RUN_FAILED};
    while (arguments_next(&arguments)) {
        const char *value = NULL;
        if (arguments_value(&arguments, "--env", &value))
            WORDS_ADD(&run->variables, value);
        else if (arguments_value(&arguments, "--hide", &value))
            WORDS_ADD(&run->hide, value);
        else if (arguments_value(&arguments, "--reveal", &value))
            WORDS_ADD(&run->reveal, value);
        else if (arguments_value(&arguments, "--unknown", &value))
            take_unknown(run, &arguments, value);
        else if (!arguments_switch(&arguments, "--review", &run->is_reviewed) &&
                 !arguments_value(&arguments, "--name", &run->name) &&
                 !arguments_value(&arguments, "--isolation", &run->isolation) &&
                 !arguments_switch(&arguments, "--emulate", &run->emulates) &&
                 !arguments_value(&arguments, "--kernel", &run->kernel_folder) &&
                 !policy_options_take(&run->policy_options, &arguments) &&
                 !policy_push_take(&run->policy_options, &arguments) &&
                 !ports_take(&run->ports, &run->policy_options, &arguments) &&
                 !via_take(&run->via, &arguments) && !take_limit(run, &arguments) &&
                 !take_share(run, &arguments, "--share", false) &&
                 !take_share(run, &arguments, "--share-rw", true) &&
                 !arguments_switch(&arguments, "--learn", &run->policy_options.is_learning) &&
                 !arguments_switch(&arguments, "--no-secrets", &run->without_secrets) &&
                 !arguments_switch(&arguments, "--no-settings", &run->without_settings) &&
                 !arguments_value(&arguments, "--audit", &run->audit_path) &&
                 !arguments_number(&arguments, "--workers", 1, WORKER_LIMIT, &run->workers))
            arguments_reject(&arguments);
    }
    via_check_flags(&run->via, &run->policy_options, &arguments);
    enum isolation isolation = ISOLATION_NAMESPACE;
    if (run->isolation && !isolation_parse(slice_of(run->isolation), &isolation))
        arguments_fail(&arguments, "--isolation takes " ISOLATION_CHOICES);
    if (run->name && !is_review_name(run->name))
        arguments_fail(&arguments, REVIEW_NAME_ADVICE);
    if (arguments.next >= argc)
        arguments_fail(&arguments, "no command to run");
    for (int i = arguments.next; i < argc; i++)
        WORDS_ADD(&run->launch.command, argv[i]);
}
