/* `keyhole gateway`, a command as in cli/commands.h. */
#pragma once

int command_gateway(int argc, char **argv);
