/* What `diff`, `apply`, `discard` and `undo` share: the storage and the user's selection. */
#pragma once

#include "cli/arguments.h"
#include "sandbox/workspace/keys/mask.h"
#include "sandbox/workspace/storage.h"

#define NAME_HELP "  --name NAME          the held changes of `run --review --name NAME`\n"
#define BACK_HELP                                                                                  \
    "  --back N             not the last run that changed something, but the Nth before it\n"

/* Set the first two from the flags. */
struct session {
    const char *name;
    unsigned back;

    bool has_storage; /* false where no run has been made */
    struct storage storage;
    int lock;
    int host;
    struct masker masker;
    struct buffer bindings;
    struct words sets;     /* the held sets that are meant and exist, in the order of applying */
    struct words operands; /* as typed */
    struct words paths;    /* the same, absolute */
    bool *is_matched;
    struct words notes;
};

/* Finishes any run that was killed, and takes the storage's lock. Close the session in any case. */
MUST_CHECK bool session_open(struct session *session, const struct arguments *arguments,
                             struct error *error);
/* Reports the notes, and the error unless `ok`. Gives the exit status. */
int session_close(struct session *session, bool ok, const struct error *error);

/* The checkpoint that is meant, as a path in the storage, to be freed; or null if there is none. */
char *session_find_checkpoint(const struct session *session, bool *is_running);
/* For when there is none: fails if --back has asked for one. */
MUST_CHECK bool session_check_not_back(const struct session *session, struct error *error);
/* Makes the changes that the operands name pending, or all if there are no operands. */
void session_select(struct session *session, struct changes *changes);
/* Fails if an operand has named nothing. */
MUST_CHECK bool session_check_matched(const struct session *session, const char *what,
                                      struct error *error);
/* Reports each change that could not be made. Gives how many there are. */
size_t session_report_problems(const struct session *session, const struct changes *changes,
                               const char *conflict);
/* Adds a note that names the reviews which are waiting, other than those that are meant. */
void session_note_other_reviews(struct session *session);
size_t count_outcomes(const struct changes *changes, enum outcome outcome);
