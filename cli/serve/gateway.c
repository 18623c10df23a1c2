#include "cli/arguments.h"
#include "cli/commands.h"
#include "sandbox/network/interface/diversion.h"
#include "sandbox/network/interface/interface.h"

static const char help[] = "usage: keyhole gateway remove IFACE\n"
                           "\n"
                           "Removes the nftables table that `keyhole serve --gateway IFACE` leaves "
                           "behind, if there is one.\n"
                           "Whatever is behind the interface can then reach all that this machine "
                           "lets it: stop it first.\n"
                           "\n"
                           "example:\n"
                           "  sudo keyhole gateway remove br-agents\n";

int command_gateway(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments))
        arguments_reject(&arguments);
    if (arguments.next == argc || strcmp(argv[arguments.next], "remove") != 0)
        arguments_fail(&arguments, "expected: remove IFACE");
    /* Again after the verb, for its --help. */
    arguments.next++;
    while (arguments_next(&arguments))
        arguments_reject(&arguments);
    if (argc - arguments.next != 1)
        arguments_fail(&arguments, "remove takes one interface");

    struct error error;
    const char *name = argv[arguments.next];
    if (!interface_check_name(name, &error))
        arguments_fail(&arguments, "%s", error.message);
    return command_finish(diversion_remove(name, &error), &error);
}
