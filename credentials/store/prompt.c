#include "credentials/store/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    PASTE_PAUSE = 50, /* milliseconds of quiet that end a paste */
    FOREVER = -1,
};

struct prompt {
    int terminal;
    int signals; /* only polled, so that a signal stays pending until the terminal is restored */
    struct termios original;
    bool interrupted;
};

/* False after `timeout`, on a signal, or once the terminal is gone. */
static bool read_key(const struct prompt *prompt, int timeout, cc_t *key)
{
    struct pollfd watched[] = {{prompt->terminal, POLLIN, 0}, {prompt->signals, POLLIN, 0}};
    int ready = 0;
    do
        ready = poll(watched, COUNT_OF(watched), timeout);
    while (ready < 0 && errno == EINTR);
    return ready > 0 && !watched[1].revents && read(prompt->terminal, key, 1) == 1;
}

static bool is_line_end(cc_t key)
{
    return key == '\n' || key == '\r';
}

/* A whole UTF-8 character. */
static void erase_character(struct buffer *answer)
{
    struct slice text = buffer_slice(answer);
    while (text.length && ((uint8_t)text.data[--text.length] & 0xc0) == 0x80)
        continue;
    buffer_truncate(answer, text.length);
}

static bool discard_further_lines(const struct prompt *prompt)
{
    bool found = false;
    for (cc_t key = 0; read_key(prompt, PASTE_PAUSE, &key);)
        found |= !is_line_end(key);
    return found;
}

static bool read_line(struct prompt *prompt, size_t limit, struct buffer *answer,
                      struct error *error)
{
    const cc_t *special = prompt->original.c_cc;
    bool is_too_long = false;
    bool has_control = false;
    for (cc_t key = 0;;) {
        if (!read_key(prompt, FOREVER, &key))
            return error_set(error, "interrupted");
        prompt->interrupted = key == special[VINTR];
        if (prompt->interrupted)
            return error_set(error, "interrupted");
        if (is_line_end(key) || key == special[VEOF])
            break;
        if (key == special[VERASE] || key == '\b')
            erase_character(answer);
        else if (key == special[VKILL])
            buffer_clear(answer);
        else if (key < ' ' && key != '\t')
            has_control = true;
        else if (buffer_length(answer) < limit)
            buffer_put_u8(answer, key);
        else
            is_too_long = true;
    }
    if (discard_further_lines(prompt))
        return error_set(error, "the prompt takes one line; give a longer value on standard input");
    if (has_control)
        return error_set(error, "the answer has a control character, as from an arrow key");
    return !is_too_long || error_set(error, "the answer is longer than %zu bytes", limit);
}

static bool converse(struct prompt *prompt, const char *question, size_t limit,
                     struct buffer *answer, struct error *error)
{
    if (tcgetattr(prompt->terminal, &prompt->original) < 0)
        return error_system(error, "cannot read the terminal's settings");
    /* Not canonical, since the kernel silently cuts a canonical line at 4095 bytes. */
    struct termios hidden = prompt->original;
    hidden.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON | ISIG);
    hidden.c_cc[VMIN] = 1;
    hidden.c_cc[VTIME] = 0;
    if (tcsetattr(prompt->terminal, TCSAFLUSH, &hidden) < 0)
        return error_system(error, "cannot turn off the terminal's echo");

    bool ok = descriptor_write_all(prompt->terminal, slice_of(question), error) &&
              read_line(prompt, limit, answer, error);
    (void)tcsetattr(prompt->terminal, TCSAFLUSH, &prompt->original);
    struct error later;
    return descriptor_write_all(prompt->terminal, SLICE("\n"), ok ? error : &later) && ok;
}

bool prompt_hidden(const char *question, size_t limit, struct buffer *answer, struct error *error)
{
    static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t held;
    sigset_t previous;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        sigaddset(&held, ending[i]);
    REQUIRE(sigprocmask(SIG_BLOCK, &held, &previous) == 0);

    struct prompt prompt = {.signals = signalfd(-1, &held, SFD_CLOEXEC), .terminal = -1};
    if (prompt.signals >= 0)
        prompt.terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    bool ok = prompt.terminal >= 0 ? converse(&prompt, question, limit, answer, error)
                                   : error_system(error, "cannot ask on a terminal");
    descriptor_close(&prompt.terminal);
    descriptor_close(&prompt.signals);
    if (prompt.interrupted)
        (void)raise(SIGINT);
    REQUIRE(sigprocmask(SIG_SETMASK, &previous, NULL) == 0);
    return ok;
}
