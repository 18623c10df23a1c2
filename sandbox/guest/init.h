/* Process 1 of a guest. It holds that end of the link, and forks a session for each command. */
#pragma once

/* The arguments are GUEST_COMMAND, the runner's name, and those for its enter(). */
int guest_init_main(int argc, char **argv);
