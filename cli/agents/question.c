#include "cli/agents/question.h"

#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

enum {
    ANSWER_LIMIT = 16,
};

bool question_can_ask(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* A byte at a time, so that what follows is left for the command. */
static bool read_line(struct buffer *line)
{
    for (char c = 0; read(STDIN_FILENO, &c, 1) == 1;) {
        if (c == '\n' || c == '\r')
            return true;
        if (buffer_length(line) < ANSWER_LIMIT)
            buffer_put_u8(line, (uint8_t)ascii_lower(c));
    }
    return false;
}

static bool picks(struct slice answer, char choice)
{
    static const char *const words[] = {"yes", "no", "only"};
    for (size_t i = 0; answer.length && i < COUNT_OF(words); i++) {
        if (words[i][0] == ascii_lower(choice))
            return slice_starts_with(slice_of(words[i]), answer);
    }
    return !answer.length && choice != ascii_lower(choice);
}

char question_ask(const char *question, const char *choices)
{
    for (;;) {
        /* What was typed before the question is no answer to it. */
        (void)tcflush(STDIN_FILENO, TCIFLUSH);
        (void)fprintf(stderr, "%s [", question);
        for (const char *choice = choices; *choice; choice++)
            (void)fprintf(stderr, "%c%s", *choice, choice[1] ? "/" : "] ");
        SCOPED(buffer_free) struct buffer line = {0};
        if (!read_line(&line)) {
            (void)fputc('\n', stderr);
            return 0;
        }
        for (const char *choice = choices; *choice; choice++) {
            if (picks(slice_trim(buffer_slice(&line)), *choice))
                return ascii_lower(*choice);
        }
    }
}
