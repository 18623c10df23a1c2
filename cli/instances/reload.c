/* keyhole reload: has the user's running instances read their policies again. */

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/instances/instances.h"
#include "cli/output.h"

enum {
    RELOAD_TIMEOUT = 120 * 1000, /* milliseconds; secrets' helpers run in this time */
};

static const char help[] =
    "usage: keyhole reload [--sandbox NAME]\n"
    "\n"
    "Has each of your running `keyhole run` and `keyhole serve` read its policy again, and\n"
    "prints a line for each. One that finds a fault keeps the policy that it has.\n"
    "\n"
    "  --sandbox NAME       only the instance with this name, as in the audit log\n"
    "\n"
    "The exit status is 0 if all reloaded, 2 if a policy is bad, and 1 for any other failure\n"
    "or if nothing is running.\n"
    "\n"
    "example:\n"
    "  keyhole check && keyhole reload\n";

static int print_outcome(const struct instance *instance)
{
    struct error error;
    bool ok = instance_check_reply(instance, &error);
    /* One that was asked and has not replied may yet do it. */
    const char *outcome = instance->state == INSTANCE_ASKED ? "not confirmed" : "not reloaded";
    SCOPED_STRING name = instance_describe(instance);
    SCOPED_STRING text = ok ? format_string("%s: reloaded", name)
                            : format_string("%s: %s: %s", name, outcome, error.message);
    print_line("", text);
    const json_t *caveats = json_object_get(instance->reply, "caveats");
    for (size_t i = 0; i < json_array_size(caveats); i++)
        print_line("  but ", json_string_value(json_array_get(caveats, i)));
    if (ok)
        return EXIT_FINE;
    return json_is_true(json_object_get(instance->reply, "bad_policy")) ? EXIT_USAGE : EXIT_FAILED;
}

static int instances_reload(struct instances *instances)
{
    if (instances->all.count == 0) {
        if (instances->sandbox)
            report("no running instance is named '%s'", instances->sandbox);
        else
            report("no instance is running: %s has no live socket", instances->folder.path);
        return EXIT_FAILED;
    }
    instances_ask(instances, json_pack("{ss}", "command", "reload"), RELOAD_TIMEOUT);
    int worst = EXIT_FINE;
    LIST_EACH (link, &instances->all) {
        int status = print_outcome(INSTANCE_OF(link));
        worst = status > worst ? status : worst;
    }
    return worst;
}

int command_reload(int argc, char **argv)
{
    const char *sandbox = NULL;
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_value(&arguments, "--sandbox", &sandbox))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);

    struct error error;
    SCOPED(instances_close) struct instances instances = {0};
    if (instances_open(&instances, sandbox, &error) && instances_gather(&instances, &error))
        return instances_reload(&instances);
    return command_finish(false, &error);
}
