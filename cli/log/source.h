/* The lines of an audit log, in order and in constant memory. */
#pragma once

#include "lib/base/slice.h"

struct source;

struct source_options {
    const char *path; /* "-" is standard input */
    bool rotated;     /* the default log: its old files come first, and there may be none at all */
    bool follow;
};

enum source_result {
    SOURCE_LINE,
    SOURCE_LAST_LINE, /* a file ends in it, with no newline */
    SOURCE_LONG_LINE, /* one that no record could fill; its text is not given */
    SOURCE_IDLE,      /* there may be more later: call source_wait() */
    SOURCE_END,
    SOURCE_FAILED,
};

MUST_CHECK struct source *source_open(struct source_options options, struct error *error);
void source_close(struct source *source);

/* The line has no newline, and is valid until the next call. */
enum source_result source_next(struct source *source, struct slice *line, struct error *error);
/* Waits until there may be more. False if nobody reads standard output any longer. */
bool source_wait(const struct source *source);

/* Where the last line was. */
const char *source_name(const struct source *source);
uint64_t source_line_number(const struct source *source);
