/* Keys to watch for. Each follows from the whole input, so a fuzzer cannot write one into it. */
#pragma once

#include "lib/base/slice.h"

#define CANARY_COUNT 2
#define CANARY_LENGTH 32

struct canaries {
    char letters[CANARY_COUNT * CANARY_LENGTH];
    struct slice keys[CANARY_COUNT];
};

void canaries_derive(struct canaries *canaries, struct slice input);
/* Bit N is set if key N is in the traffic: plain or in base64, in one chunk or several. */
unsigned canaries_find(const struct canaries *canaries, struct slice traffic);
