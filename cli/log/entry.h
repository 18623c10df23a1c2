/*
 * A line of the audit log, read back. No I/O. Its text is what an agent chose, or whoever could
 * write the file: it may hold any byte.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/token_usage.h"

enum entry_kind {
    ENTRY_FINAL, /* has `decision` */
    ENTRY_OPEN,  /* the early record of an exchange */
    ENTRY_EVENT, /* any other `event` */
};

/* What is absent or null is empty, or 0. */
struct entry {
    enum entry_kind kind;
    struct slice line;
    struct slice time_text;
    int64_t time; /* in milliseconds since 1970 */
    bool denied;
    struct slice id, sandbox, decision, reason, rule, suggestion, carried;
    struct slice method, scheme, host, path;
    bool has_body, websocket, quiet;
    bool learned;            /* an exchange that passed only because of `run --learn` */
    bool learning;           /* the start of such a run */
    struct slice secrets;    /* names, separated by commas */
    struct slice operations; /* with a line feed between two */
    struct slice event, detail, outcome;
    uint64_t count;     /* of a flood's refusals */
    struct slice until; /* the time of the last record that was discarded */
    struct {
        bool is_named;
        struct slice signal, user;
        uint64_t uid, pid;
    } by;
    uint64_t port, status, bytes_up, bytes_down, duration_ms;
    struct token_usage tokens;
};

/* The entry points into `line` and `scratch`. Fields that it does not know are passed over. */
MUST_CHECK bool entry_parse(struct slice line, struct buffer *scratch, struct entry *entry);

/*
 * True if the line is one record, spelled as keyhole writes it, from before `time`, which is
 * spelled that way too. It is much quicker than parsing, and false if it cannot tell.
 */
bool entry_is_before(struct slice line, struct slice time);

/* Adds the line as the same JSON value in printable ASCII, and a newline. */
void entry_write_json(const struct entry *entry, struct buffer *output);
