/* keyhole approve: answers the requests that `ask` rules hold. */
#include <stdio.h>
#include <unistd.h>

#include "cli/approve/dialogue.h"
#include "cli/approve/listing.h"
#include "cli/approve/queue.h"
#include "cli/arguments.h"
#include "cli/commands.h"

static const char help[] =
    "usage: keyhole approve [--sandbox NAME]\n"
    "       keyhole approve [--sandbox NAME] --list [--json]\n"
    "       keyhole approve [--for-run | --deny] ID\n"
    "\n"
    "Answers the requests that `ask` rules hold in your running instances. With no ID, shows\n"
    "them one at a time as they come, and needs a terminal. With an ID, approves that one once.\n"
    "\n"
    "  --list               print the requests that wait now\n"
    "  --json               as one object a line, with headers and body\n"
    "  --for-run            also approve, until its instance ends, each request from that sandbox\n"
    "                       with the same method, URL, operations and secrets,\n"
    "                       whatever else is in its headers and body\n"
    "  --deny               refuse it\n"
    "  --sandbox NAME       only the instance with this name, as in the audit log\n"
    "\n"
    "examples:\n"
    "  keyhole approve\n"
    "  keyhole approve --list --json | jq '{id, method, url, body}'\n"
    "  keyhole approve --deny k7d2m9xq4b\n";

struct approve_flags {
    const char *sandbox;
    const char *id;
    bool list;
    bool as_json;
    bool for_run;
    bool deny;
};

static void read_flags(int argc, char **argv, struct approve_flags *flags)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_value(&arguments, "--sandbox", &flags->sandbox) &&
            !arguments_switch(&arguments, "--list", &flags->list) &&
            !arguments_switch(&arguments, "--json", &flags->as_json) &&
            !arguments_switch(&arguments, "--for-run", &flags->for_run) &&
            !arguments_switch(&arguments, "--deny", &flags->deny))
            arguments_reject(&arguments);
    }
    if (arguments.next < argc && !flags->list)
        flags->id = argv[arguments.next++];
    arguments_end(&arguments);
    if (flags->as_json && !flags->list)
        arguments_fail(&arguments, "--json needs --list");
    if (flags->for_run && flags->deny)
        arguments_fail(&arguments, "--for-run and --deny contradict each other");
    if ((flags->for_run || flags->deny) && !flags->id)
        arguments_fail(&arguments, "%s needs a request's ID", flags->deny ? "--deny" : "--for-run");
}

/* False if some instance's queue is unknown. */
static bool report_failures(const struct instances *instances)
{
    bool ok = true;
    LIST_EACH (link, &instances->all) {
        const struct instance *instance = INSTANCE_OF(link);
        if (instance->state == INSTANCE_IDLE ? !instance->queue : !instance_has_ended(instance)) {
            instance_report(instance);
            ok = false;
        }
    }
    return ok;
}

static bool answer_one(const struct instances *instances, const struct approve_flags *flags)
{
    enum approval_answer answer = flags->for_run ? APPROVAL_RUN : APPROVAL_ONCE;
    answer = flags->deny ? APPROVAL_NO : answer;
    struct error error;
    struct instance *holder = queue_holder(instances, flags->id);
    if (!holder) {
        (void)report_failures(instances);
        report("no request '%s' is waiting; it may have expired or been answered", flags->id);
        return false;
    }
    if (!queue_answer(holder, flags->id, answer, &error)) {
        report("%s: %s", flags->id, error.message);
        return false;
    }
    (void)printf("%s: %s\n", flags->id, queue_describe_answer(answer));
    return true;
}

static bool serve_script(struct instances *instances, const struct approve_flags *flags)
{
    instances_ask(instances, json_pack("{ss}", "command", "list"), INSTANCE_TIMEOUT);
    if (flags->id)
        return answer_one(instances, flags);
    listing_print(instances, flags->as_json);
    return report_failures(instances);
}

int command_approve(int argc, char **argv)
{
    struct approve_flags flags = {0};
    read_flags(argc, argv, &flags);
    bool is_interactive = !flags.list && !flags.id;
    if (is_interactive && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))) {
        report("approve needs a terminal; a script can use `keyhole approve --list --json` and "
               "`keyhole approve ID`");
        return EXIT_USAGE;
    }

    struct error error;
    SCOPED(instances_close) struct instances instances = {0};
    if (!instances_open(&instances, flags.sandbox, &error) ||
        !(is_interactive ? dialogue_run : instances_gather)(&instances, &error))
        return command_finish(false, &error);
    return is_interactive || serve_script(&instances, &flags) ? EXIT_FINE : EXIT_FAILED;
}
