/* Keys, and text that echoes them. A fuzzer cannot guess its way past the scrubber's keyed hash. */
#pragma once

#include "broker/scrub/scrubber.h"

#define ECHO_KEY_COUNT 4

struct echo {
    struct slice key;
    const struct scrubber *scrubber; /* for that key */
};

struct echo echo_choose(size_t choice);
/* The input, in which each byte from 0xf8 to 0xfd stands for a form of the key, or half of it. */
struct buffer echo_expand(const struct echo *echo, struct slice input);
void echo_require_absent(const struct echo *echo, struct slice text);
