/*
 * Coarse classes of bytes, and the runs of them in a text. Every form of a secret lies within one
 * run. A class tells next to nothing about a secret, so timing and buffering may depend on it.
 */
#pragma once

#include "lib/base/slice.h"

/* Each includes the one before it. None includes a line's end. */
enum alphabet {
    ALPHABET_TOKEN,   /* letters, digits and - . / + = _ ~ % \ */
    ALPHABET_ASCII,   /* all of ASCII but blanks and control characters */
    ALPHABET_VISIBLE, /* and all bytes above ASCII */
    ALPHABET_LINE,    /* and space and tab */
    ALPHABET_COUNT,
};

/* The narrowest that holds all of `value`. */
enum alphabet alphabet_of(struct slice value);

/* The lengths of the runs with which the text begins and ends. */
size_t alphabet_leading(enum alphabet alphabet, struct slice text);
size_t alphabet_trailing(enum alphabet alphabet, struct slice text);

/* Moves the next whole run of at least `minimum` bytes out of `rest`. False if there is none. */
bool alphabet_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest,
                       struct slice *run);
/*
 * The same for a region: runs, together with all that might be wraps between them (wraps.h). No
 * secret lies outside the regions, so most text needs no other pass.
 */
bool alphabet_next_region(enum alphabet alphabet, size_t minimum, struct slice *rest,
                          struct slice *region);
