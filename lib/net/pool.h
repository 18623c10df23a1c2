/* Connections that could take another request, by destination. Bounded: the oldest goes first. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/http/end.h"
#include "lib/url/destination.h"

#define POOL_LIMIT 8192

struct origin_connection;

/* Set the first two; the rest starts as zero. */
struct pool {
    size_t limit; /* 1 to POOL_LIMIT */
    /* May be null. An HTTP/2 member has learnt how many streams it may have, and may be opened. */
    void (*on_settings)(struct pool *pool, struct origin_connection *member, size_t stream_limit);
    struct table buckets;
    struct list by_age;
    struct list members; /* with those that are busy */
};

/* A connection to an origin, whatever it speaks. It lives inside its codec, which owns it. */
struct origin_connection {
    const struct origin_connection_type *type;
    struct destination destination;
    struct address address;
    bool is_own_address;

    /* Private. */
    struct pool_bucket *bucket;
    struct link in_bucket;
    struct link by_age;
    struct link member;
};

struct origin_connection_type {
    /*
     * An end for one more request. `careful` is for one that must not be sent twice. Null if the
     * connection turns out to be unfit; it has then left the pool.
     */
    struct http_end *(*open)(struct origin_connection *connection, bool careful);
    /* The connection has left the pool, and closes once it is idle. */
    void (*retire)(struct origin_connection *connection);
    bool multiplexes; /* such a connection cannot be upgraded */
};

/* The start and the end of a connection's life. Leaving does not touch a pool that was cleared. */
void pool_join(struct pool *pool, struct origin_connection *connection);
void pool_leave(struct pool *pool, struct origin_connection *connection);

/* Does nothing if it is in the pool already. Its destination must not change afterwards. */
void pool_add(struct pool *pool, struct origin_connection *connection);
/* Does nothing to a connection that is not in the pool. */
void pool_remove(struct origin_connection *connection);
/* The connection to `destination` that was added last, or null. It stays in the pool. */
struct origin_connection *pool_find(const struct pool *pool, const struct destination *destination,
                                    bool multiplexes);
/* Retires every member. None may have an exchange. */
void pool_clear(struct pool *pool);
