/*
 * A stage that lets its owner fall behind the origin. While it is shut the origin is paused, and
 * the reply's finish and the close wait. Data that was already read still passes.
 *
 * The shut valves of a thread take turns: in each turn of the loop, one owner may catch up a
 * little.
 */
#pragma once

#include "lib/http/end.h"
#include "lib/net/loop.h"

struct valve;

/* Goes between `end` and its peer, the origin's side. `catch_up` must call valve_set() or close. */
ALLOCATES struct valve *valve_insert(struct http_end *end, struct loop *loop,
                                     void (*catch_up)(void *owner), void *owner);
/* Opening it may pass on the finish and the close at once. */
void valve_set(struct valve *valve, bool is_shut);
/* After `end` has closed. Takes null. */
void valve_free(struct valve *valve);
