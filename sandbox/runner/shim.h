/*
 * Process 1 of the sandbox: our own binary, started by bubblewrap. It waits to be told to start the
 * command, passes signals in, and reports the command's failure apart from the sandbox's. It also
 * starts what `keyhole exec` asks for (exec.h). When it exits, the kernel ends every other process
 * in the sandbox.
 */
#pragma once

#define SHIM_COMMAND "internal-shim"
#define SHIM_NEST_FLAG "--nest" /* it starts with namespaces_nest_root() */
#define SHIM_PATH "/.keyhole/keyhole"

/* The last argument is the number of the channel's descriptor. */
int sandbox_shim_main(int argc, char **argv);
