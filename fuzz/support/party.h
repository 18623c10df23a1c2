/*
 * The stages on our side of a connection whose peer is hostile. They keep to lib/http/end.h, do
 * what a script orders, and require that all they get is valid, in order, and as long as declared.
 */
#pragma once

#include "fuzz/support/script.h"
#include "lib/base/list.h"
#include "lib/http/end.h"

/* All but the first two are for the last party in the list. */
enum party_order {
    ORDER_ROTATE = 'n',
    ORDER_TIMEOUT = 'w', /* origins no longer answer by themselves, or do so again */
    ORDER_HEAD = 'h',
    ORDER_DATA = 'd',
    ORDER_FINISH = 'f',
    ORDER_CLOSE = 'c',
    ORDER_QUIT = 'q', /* close from inside the next handler */
    ORDER_FULL = 'p', /* or no longer full */
};

/* Set the first four; the rest starts as zero. */
struct parties {
    bool are_origins;    /* they get requests; otherwise they send them */
    bool trusts_a_close; /* a close with no refusal must follow a whole reply */
    size_t window;       /* the most that a party may get while it is full */
    size_t allowance;    /* of bytes that they may still send in large pieces */

    struct list list;
    bool are_patient;
};

/* An end for the caller to link. */
struct http_end *parties_add(struct parties *parties);
void parties_obey(struct parties *parties, struct order order);
/* Requires that every exchange has been closed. */
void parties_free(struct parties *parties);
