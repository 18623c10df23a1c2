/*
 * Takes values out of the store for the broker. A short-lived, confined helper decrypts them, each
 * into a file in memory of its own, so the broker has no key to the store and the supervisor sees
 * no value.
 *
 * One reader serves all policies, and one helper serves many requests. No helper is started for a
 * request if the store has not changed since that request was last answered with a value.
 */
#pragma once

#include <sys/types.h>

#include "credentials/store/format.h"
#include "lib/net/loop.h"
#include "policy/policy.h"

struct store_access {
    int key; /* -1 until a policy needs it; the owner closes it */
    bool may_prompt;
};

/* Tells one version of the store's file from another. {0} matches none. */
struct store_stamp {
    struct timespec changed;
    uint8_t checksum[STORE_CHECKSUM_SIZE]; /* the clock alone could miss two quick changes */
};

/* Set the first two. It lives in its owner, and is used again for each reading of that entry. */
struct store_request {
    struct slice name;
    /*
     * `value` is the callee's to close. Otherwise it is -1, and `problem` says why, or is null if
     * the last value still stands.
     */
    void (*done)(struct store_request *request, int value, const struct error *problem);
    struct store_stamp stamp; /* of the last value; the owner clears it to get a value again */
    struct link link;         /* the owner removes it to cancel */
    size_t slot;              /* private: in the helper's batch */
};

struct store_batch;

struct store_reader {
    struct store_access access;
    char *state; /* owned; null if there is no state folder, or until a policy has looked */

    /* Private. */
    struct loop *loop;
    struct list waiting;
    struct timer start;
    struct store_batch *batch; /* null unless a helper is running */
};

void store_reader_open(struct store_reader *reader, struct loop *loop);
/* Cancel every request first. */
void store_reader_close(struct store_reader *reader);

/* Checks that the store has what the policy needs, and opens the key if it needs anything. */
MUST_CHECK bool store_reader_unlock(struct store_reader *reader, const struct policy *policy,
                                    bool *is_used, struct error *error);
/* After that. Calls back once, in a later turn. */
void store_reader_ask(struct store_reader *reader, struct store_request *request);
