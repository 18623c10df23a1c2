/*
 * Words that are wrapped over lines. A wrap is one line end and the indentation after it. The line
 * end is CR, LF or both, as it is or in JSON or percent escapes. A blank line is not a wrap.
 */
#pragma once

#include "broker/scrub/alphabet.h"
#include "lib/base/buffer.h"

/* A text without its wraps. {0} is empty. */
struct unwrapped {
    struct buffer bytes;
    struct slice text; /* borrowed */
    uint32_t *origins; /* null until one is asked for, which takes a hit */
};

/*
 * Moves the next run of `alphabet` that has a wrap in it, and at least `minimum` bytes, out of
 * `rest`. False if there is none.
 */
bool wraps_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest, struct slice *run);
/* The length of the run with which the text ends, wraps included, if more could continue it. */
size_t wraps_trailing(enum alphabet alphabet, struct slice text);

void unwrap(struct unwrapped *result, struct slice text);
/* The offset in the text of one of the bytes. */
size_t unwrapped_origin(struct unwrapped *result, size_t index);
void unwrapped_free(struct unwrapped *result);
