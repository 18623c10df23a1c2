/*
 * Process 1 of the sandbox: our own binary, started there by bubblewrap. It does what bubblewrap
 * does not: it waits for the word to start, passes signals in, and tells a command's failure from
 * the sandbox's. When it exits, the kernel ends every other process in the sandbox.
 */
#pragma once

#define SHIM_COMMAND "internal-shim"
#define SHIM_PATH "/.keyhole/keyhole"

/* The last argument is the number of the channel's descriptor. */
int sandbox_shim_main(int argc, char **argv);
