/* Finds the known word that a mistyped one was most likely meant to be. */
#pragma once

#include "lib/base/slice.h"

/* Set `written`, offer each known word, and read `nearest`. */
struct spelling {
    struct slice written;
    struct slice nearest; /* the first of the nearest words; empty if none is near */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, struct slice known);
