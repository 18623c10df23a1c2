/* The content codings behind one interface. All of a decoder's memory is wiped. No I/O. */
#pragma once

#include "lib/base/budget.h"
#include "lib/base/memory.h"
#include "lib/base/slice.h"

enum coding {
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_DEFLATE, /* with or without the zlib wrapper */
    CODING_BROTLI,
    CODING_ZSTD,
    CODING_UNREADABLE,
};

enum decoder_fault {
    DECODER_OK,
    DECODER_DAMAGED,
    DECODER_NO_MEMORY, /* the account has no room for the window */
};

/* The result of one step. */
struct decoded {
    enum decoder_fault fault;
    size_t consumed;
    struct slice text; /* lasts until the next step */
    bool has_more;     /* another step may give text without further input */
    bool is_settled;   /* all that the input so far stands for has been given */
    bool is_in_data;   /* the input stopped within compressed data, and not in a name or padding */
};

struct decoder;

/* Its memory is charged to `account`, which may be null. */
ALLOCATES struct decoder *decoder_new(enum coding coding, struct budget_account *account);
/* Gives at most 32 KiB. `input` may be empty only if the last step had more. */
struct decoded decoder_step(struct decoder *decoder, struct slice input);
/* Whether the input so far ends in the middle of a stream. */
bool decoder_is_unfinished(const struct decoder *decoder);
void decoder_free(struct decoder *decoder);
