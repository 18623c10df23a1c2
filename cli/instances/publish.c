/* keyhole publish: opens a port of a running sandbox on this machine's loopback, or closes it. */
#include <stdio.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/instances/sandboxes.h"
#include "config/port_text.h"

static const char help[] =
    "usage: keyhole publish [--sandbox NAME] [--close] [HOST_PORT:]PORT\n"
    "\n"
    "Opens the server on PORT of a running sandbox on this machine's localhost, for you and\n"
    "root alone, until the run ends. The server need not have started yet.\n"
    "\n"
    "  --sandbox NAME       the sandbox, as `keyhole ps` names it (default: the one that runs\n"
    "                       in this folder)\n"
    "  --close              close that port of this machine, and its connections\n"
    "\n"
    "examples:\n"
    "  keyhole publish 5173\n"
    "  keyhole publish 8080:3000\n"
    "  keyhole publish --close 8080\n";

static bool ask(struct instances *instances, struct port_mapping mapping, bool is_closing,
                struct error *error)
{
    bool is_complete = false;
    SCOPED_STRING here = getcwd(NULL, 0);
    if (!sandboxes_gather(instances, &is_complete, error))
        return false;
    struct instance *instance = sandboxes_choose(instances, here ? here : "/", error);
    return instance &&
           instance_call(instance,
                         json_pack("{sssisisb}", "command", "publish", "host_port",
                                   mapping.host_port, "port", mapping.port, "close", is_closing),
                         error);
}

int command_publish(int argc, char **argv)
{
    const char *sandbox = NULL;
    const char *port = NULL;
    bool is_closing = false;
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    do {
        while (arguments_next(&arguments)) {
            if (!arguments_value(&arguments, "--sandbox", &sandbox) &&
                !arguments_switch(&arguments, "--close", &is_closing))
                arguments_reject(&arguments);
        }
    } while (!port && (port = arguments_operand(&arguments)));
    arguments_end(&arguments);

    struct error error;
    struct port_mapping mapping;
    if (!port)
        arguments_fail(&arguments, "no port to publish");
    if (!port_mapping_parse(slice_of(port), &mapping, &error))
        arguments_fail(&arguments, "\"%s\": %s", port, error.message);

    SCOPED(instances_close) struct instances instances = {0};
    bool ok =
        instances_open(&instances, sandbox, &error) && ask(&instances, mapping, is_closing, &error);
    if (ok && is_closing)
        printf("localhost:%u is closed\n", mapping.host_port);
    else if (ok)
        printf("localhost:%u leads to the sandbox's port %u\n", mapping.host_port, mapping.port);
    return command_finish(ok, &error);
}
