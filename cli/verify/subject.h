/* A running probe (probe.h), seen from `keyhole verify`: bare, or under `keyhole run`. */
#pragma once

#include <sys/types.h>

#include "cli/verify/decoys.h"
#include "lib/base/words.h"

#define SUBJECT_TIMEOUT 20000 /* milliseconds */

/* {0} is one that has not been started. */
struct subject {
    pid_t pid;
    int questions;
    int answers;
    int complaints; /* its standard error */
    struct decoys *decoys;
    unsigned start_seconds; /* further time for its next answer, while a guest comes up */
};

struct answer {
    char text[128];
    bool reached_decoy; /* between the question and the answer */
};

/* Executes keyhole with `arguments`, in `folder`. It dies with this process. */
MUST_CHECK bool subject_start(struct subject *subject, struct decoys *decoys,
                              const struct words *arguments, const char *folder,
                              struct error *error);
void subject_end(struct subject *subject);

/* If no answer comes, the subject is ended, and the message is what it wrote to standard error. */
MUST_CHECK bool subject_ask(struct subject *subject, const char *verb, const char *argument,
                            struct answer *answer, struct error *error);

/* Whether this run's child of that name, such as "proxy", has confined itself. */
MUST_CHECK bool subject_check_filter(const struct subject *subject, const char *process,
                                     struct error *error);

/*
 * Kills that child and waits until it has gone. The supervisor is stopped first, so the child stays
 * dead until subject_resume(), which follows whether or not this succeeds.
 */
MUST_CHECK bool subject_kill_process(struct subject *subject, const char *process,
                                     struct error *error);
void subject_resume(struct subject *subject);
