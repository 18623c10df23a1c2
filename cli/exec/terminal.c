#include "cli/exec/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

static bool is_in_background(void)
{
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    return owner >= 0 && owner != getpgrp();
}

void caller_terminal_pass_size(const struct caller_terminal *terminal)
{
    struct winsize size;
    if (terminal->master >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        (void)ioctl(terminal->master, TIOCSWINSZ, &size);
}

void caller_terminal_begin(struct caller_terminal *terminal, int master)
{
    *terminal = (struct caller_terminal){.master = master};
    /* In the background, the settings are those of some other program. */
    struct termios settings;
    if (master >= 0 && !is_in_background() && tcgetattr(STDIN_FILENO, &settings) == 0)
        tcsetattr(master, TCSANOW, &settings);
    caller_terminal_pass_size(terminal);
}

bool caller_terminal_claim(struct caller_terminal *terminal)
{
    if (is_in_background()) {
        terminal->is_raw = false;
        return false;
    }
    struct termios settings;
    if (terminal->is_raw || tcgetattr(STDIN_FILENO, &settings) < 0)
        return true;
    /* If it reads single keys, they are meant for a pager further down the pipeline. */
    if (terminal->master < 0)
        return settings.c_lflag & ICANON;

    if (!terminal->has_saved)
        terminal->saved = settings;
    terminal->has_saved = true;
    cfmakeraw(&settings);
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &settings) == 0;
    caller_terminal_pass_size(terminal);
    return true;
}

void caller_terminal_restore(struct caller_terminal *terminal)
{
    if (terminal->is_raw && !is_in_background()) {
        /* Unread input may be the terminal's answer to the sandbox, and is not for the shell. */
        tcflush(STDIN_FILENO, TCIFLUSH);
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
    }
    terminal->is_raw = false;
}
