/* One count of one limit, and the record that stores it: see docs/formats.md. No I/O. */
#pragma once

#include "lib/base/error.h"
#include "worker/window.h"

/* It divides a page, so a process that is killed has written all of a record or none. */
#define COUNTER_RECORD_SIZE 2048
#define COUNTER_KEY_SIZE 16
#define COUNTER_HOLDER_LIMIT 64

struct counter {
    uint8_t key[COUNTER_KEY_SIZE];
    uint64_t updated;    /* when it was last stored */
    struct window spent; /* with a period of 0 in a record that was never used */
    /* What each process has reserved. An entry whose amount is 0 is free. */
    struct holder {
        uint64_t owner;
        uint64_t amount;
    } holders[COUNTER_HOLDER_LIMIT];
};

struct counter_record {
    uint64_t words[COUNTER_RECORD_SIZE / sizeof(uint64_t)];
};

void counter_encode(const struct counter *counter, struct counter_record *record);
/* False if the record is damaged. One that is all zeros has never been used. */
MUST_CHECK bool counter_decode(const struct counter_record *record, struct counter *counter);

uint64_t counter_reserved(const struct counter *counter);
/* The owner's entry, or else a free one that is now the owner's. Null if there is neither. */
struct holder *counter_holder(struct counter *counter, uint64_t owner);
