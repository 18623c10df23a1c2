#include <stdio.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/installation.h"

static const char help[] =
    "usage: keyhole ca\n"
    "\n"
    "Prints the certificate of the CA that `keyhole serve` signs with, as PEM.\n"
    "The CA is made on first use.\n"
    "\n"
    "example:\n"
    "  keyhole ca > keyhole-ca.pem\n";

int command_ca(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    if (arguments_next(&arguments))
        arguments_reject(&arguments);
    arguments_end(&arguments);

    struct error error;
    struct installation installation;
    struct buffer pem = {0};
    bool ok = installation_open(&installation, &error) &&
              authority_files_read_certificate(&installation.authority, &pem, &error);
    if (ok)
        (void)fputs(buffer_string(&pem), stdout);
    else
        report("%s", error.message);
    buffer_free(&pem);
    installation_close(&installation);
    return ok ? EXIT_FINE : EXIT_FAILED;
}
