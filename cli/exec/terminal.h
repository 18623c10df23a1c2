/*
 * The caller's terminal, on standard input. While the command has a terminal of its own, ours is
 * raw, so that the other one interprets every key, Ctrl-C and Ctrl-Z included.
 */
#pragma once

#include <stdbool.h>
#include <termios.h>

struct caller_terminal {
    int master; /* of the command's terminal, or -1; not owned */
    bool is_raw;
    bool has_saved;
    struct termios saved;
};

/* Gives the command's terminal our settings and size. */
void caller_terminal_begin(struct caller_terminal *terminal, int master);
void caller_terminal_pass_size(const struct caller_terminal *terminal);
/* Whether standard input may be read now. If so, and the command has a terminal, makes ours raw. */
bool caller_terminal_claim(struct caller_terminal *terminal);
void caller_terminal_restore(struct caller_terminal *terminal);
