/* Who may connect to the proxy's own TCP ports, as the supervisor tells it to the proxy. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/url/address.h"

enum {
    RANGE_LIMIT = 64,
};

struct ranges {
    struct address_range each[RANGE_LIMIT];
    size_t count;
};

struct admission {
    struct ranges clients;   /* with none, every address is welcome */
    struct ranges balancers; /* whose connections begin with a PROXY header */
};

bool ranges_contain(const struct ranges *ranges, const struct address *address);

/* As many as fit in one control message, from `*next` on, which it moves past them. */
void ranges_write(const struct ranges *ranges, size_t *next, struct buffer *text);
/* Adds what one call of ranges_write() wrote. */
void ranges_read(struct ranges *ranges, struct slice text);
