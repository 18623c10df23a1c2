/* Cuts an input as a network might. The cuts follow from the input, so a finding replays. */
#pragma once

#include "lib/base/memory.h"
#include "lib/base/slice.h"

/* Longer inputs get longer pieces, so that they do not take all of a fuzzer's time. */
#define PIECES_SPAN 1024

enum cutting {
    CUT_NOWHERE,
    CUT_EVERYWHERE,
    CUT_AT_RANDOM,
    CUTTING_COUNT,
};

struct pieces {
    struct slice rest;
    enum cutting cutting;
    size_t scale;
    uint64_t state;
};

static inline struct pieces pieces_of(struct slice input, enum cutting cutting)
{
    struct pieces pieces = {input, cutting, 1 + input.length / PIECES_SPAN, input.length};
    for (size_t i = 0; i < input.length; i += pieces.scale)
        pieces.state = pieces.state * 31 + (uint8_t)input.data[i];
    return pieces;
}

/* False once the input is used up. A piece is never empty. */
static inline bool pieces_next(struct pieces *pieces, struct slice *piece)
{
    size_t length = pieces->cutting == CUT_NOWHERE ? pieces->rest.length : pieces->scale;
    if (pieces->cutting == CUT_AT_RANDOM) {
        pieces->state = pieces->state * 6364136223846793005U + 1442695040888963407U;
        length += (size_t)(pieces->state >> 58) * pieces->scale;
    }
    *piece = slice_take(pieces->rest, length);
    pieces->rest = slice_drop(pieces->rest, length);
    return piece->length > 0;
}
