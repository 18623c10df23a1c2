/* The report that answers a push: "ok" or "ng" for each ref. See gitprotocol-pack(5). No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "policy/git_commands.h"

/*
 * Adds a report that refuses each ref of a push for one reason. `body` holds at least the push's
 * commands, which have been read to GIT_END before.
 */
void git_report_write_refusal(struct slice body, struct slice reason, struct buffer *output);

/* {0} has read nothing. */
struct git_report {
    struct buffer unread; /* the start of a pkt-line */
    struct buffer lines;  /* the report so far, out of its side band */
    size_t checked;       /* of `lines` */
    size_t line_count;
};

/* Takes more of a reply's body. Call it only while it gives GIT_SHORT. */
enum git_step git_report_read(struct git_report *report, struct slice data);
/* After GIT_END: whether the server says that it has changed this ref, and never that it has not.
 */
bool git_report_accepts(const struct git_report *report, struct slice ref);
void git_report_free(struct git_report *report);
