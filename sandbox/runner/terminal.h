/*
 * For a process that relays a command's streams and signals.
 *
 * The caller's terminal is on standard input. While the command has a terminal of its own, ours is
 * raw, so that the other one interprets every key, Ctrl-C and Ctrl-Z included.
 */
#pragma once

#include <stdbool.h>
#include <termios.h>

enum {
    /* In milliseconds. No signal tells a running job that the keyboard is its own again. */
    KEYBOARD_CHECK = 100,
};

struct caller_terminal {
    int master;      /* of the command's terminal, or -1; not owned */
    bool is_relayed; /* the command has a terminal, here or in a guest */
    bool is_raw;
    bool has_saved;
    struct termios saved;
};

/* False in the background, where the settings are those of some other program. */
bool caller_terminal_settings(struct termios *settings);
/* Standard input opened anew so that it does not block, if it is our controlling terminal; or -1.
 */
int caller_terminal_open_keyboard(void);
/* Gives the command's terminal our settings and size. */
void caller_terminal_begin(struct caller_terminal *terminal, int master);
void caller_terminal_pass_size(const struct caller_terminal *terminal);
/* Whether standard input may be read now. If so, and the command has a terminal, makes ours raw. */
bool caller_terminal_claim(struct caller_terminal *terminal);
void caller_terminal_restore(struct caller_terminal *terminal);

/* Then one pipe serves both, which keeps their order. */
bool errors_go_with_output(void);
/* A signalfd for what is to be passed on, or -1. It leaves out what the caller ignores. */
int catch_passed_signals(void);
