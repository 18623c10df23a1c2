#include "sandbox/runner/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/file.h"

static const int passed_signals[] = {
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP,
};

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

bool caller_terminal_settings(struct termios *settings)
{
    return !is_in_background() && tcgetattr(STDIN_FILENO, settings) == 0;
}

/* A pager may take a key between our poll and our read, which then must not block. */
int caller_terminal_open_keyboard(void)
{
    return tcgetpgrp(STDIN_FILENO) < 0 ? -1 : open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

void caller_terminal_begin(struct caller_terminal *terminal, int master)
{
    *terminal = (struct caller_terminal){.master = master, .is_relayed = master >= 0};
    struct termios settings;
    if (master >= 0 && caller_terminal_settings(&settings))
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
    if (!terminal->is_relayed)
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

bool errors_go_with_output(void)
{
    struct stat output;
    struct stat errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           same_file(&output, &errors);
}

int catch_passed_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCONT);
    sigaddset(&signals, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++) {
        struct sigaction action;
        if (sigaction(passed_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, passed_signals[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}
