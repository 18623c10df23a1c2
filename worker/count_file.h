/*
 * A file of counters, shared by the same child process of every instance of one policy. Proxies
 * and brokers have different files, so a proxy cannot change what a broker enforces. Nothing is
 * kept in memory, so a process may be killed at any moment. docs/formats.md has the layout.
 *
 * Each process locks one byte of its own for as long as it lives. That is how the others tell a
 * reservation that is still open from one whose process has died, which they count as spent.
 */
#pragma once

#include <stddef.h>

#include "worker/counter.h"

/* A search gives up after a few dozen places, so expect to fill only half of them. */
#define COUNT_FILE_PLACES 131072
#define COUNT_FILE_SIZE_LIMIT ((uint64_t)COUNT_FILE_PLACES * COUNTER_RECORD_SIZE)

/* One thread at a time may use it. */
struct count_file {
    int descriptor;
    char *path;     /* for messages; null until it is open */
    uint64_t owner; /* this process, and the byte that it has locked */
    size_t places;
    unsigned failed_tries; /* to take the lock, since it last had it */
};

/* For the supervisor: gives an empty file its header, and checks all of any other. */
MUST_CHECK bool count_file_prepare(int descriptor, const char *path, struct error *error);

/* Takes the descriptor of a prepared file, even if this fails. */
MUST_CHECK bool count_file_open(struct count_file *file, int descriptor, const char *path,
                                struct error *error);
void count_file_close(struct count_file *file);

/*
 * Load and store only between these two. It waits about two seconds for other processes. Once that
 * has been in vain, it fails at once until it finds the lock free.
 */
MUST_CHECK bool count_file_lock(struct count_file *file, struct error *error);
void count_file_unlock(const struct count_file *file);

struct counter_address {
    uint8_t key[COUNTER_KEY_SIZE];
    uint32_t period;
    size_t place; /* where it was last found, or 0 */
};

/* Gives an empty counter if none is stored. Store that before another is loaded, or drop it. */
MUST_CHECK bool count_file_load(const struct count_file *file, struct counter_address *address,
                                uint64_t now, struct counter *counter, struct error *error);
MUST_CHECK bool count_file_store(const struct count_file *file, size_t place, uint64_t now,
                                 struct counter *counter, struct error *error);
