/*
 * Reads what a push says before its pack: see gitprotocol-pack(5). It takes only what git itself
 * would write, so that no server finds a command here that this reader does not. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

enum git_step {
    GIT_SHORT, /* more input is needed */
    GIT_BAD,
    GIT_END, /* of a pkt-line: a flush. Of the commands: only a pack follows, if anything does */
    GIT_LINE,
};

/* Moves one pkt-line out of `rest`, unless the result is GIT_SHORT or GIT_BAD. */
enum git_step git_read_line(struct slice *rest, struct slice *line);

struct git_command {
    enum {
        GIT_CREATE,
        GIT_UPDATE,
        GIT_DELETE,
        GIT_OPTION,
    } kind;
    struct slice name; /* the ref, or the text of a push option */
};

/* {0} is at the start of the body. */
struct git_commands {
    size_t offset;
    size_t count; /* of refs so far */
    bool wants_report;
    bool wants_side_band;
    bool has_options; /* it says that push options follow the commands */
    bool needs_pack;
    bool is_from_git; /* and not from another implementation */
    int part;         /* private */
};

/*
 * GIT_LINE gives the next command, which points into `body`. That is all of the body that has come,
 * and may be longer in the next call. A body that `is_whole` is never GIT_SHORT.
 */
enum git_step git_commands_next(struct git_commands *reader, struct slice body, bool is_whole,
                                struct git_command *command);

/*
 * After GIT_SHORT: whether a client would send nothing after `body`. Over SSH nothing else marks
 * the end of a push that has no pack.
 */
bool git_commands_end_push(const struct git_commands *reader, struct slice body);
