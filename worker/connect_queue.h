/*
 * Lets a burst of requests to one HTTPS origin share the connections that are being made. Only as
 * many requests connect as the burst needs if the origin speaks HTTP/2, and the rest wait for the
 * origin's SETTINGS. They connect for themselves as soon as the origin turns out to speak HTTP/1.1,
 * a connection fails, or they have waited too long. What an origin spoke last is remembered, so
 * only the first burst to an HTTP/1.1 origin waits at all.
 */
#pragma once

#include "lib/base/cache.h"
#include "lib/net/loop.h"
#include "lib/net/pool.h"

/* It lives in a request, and starts as zero. */
struct queue_entry {
    /* Its owner sets this once it has sent the request on an HTTP/2 connection of its own. */
    const struct origin_connection *connection;

    /* Private. */
    struct connect_queue *queue;
    struct link link;
    struct timer timer;
    bool may_share;
};

/* Set the first four, and call connect_queues_init(). */
struct connect_queues {
    struct loop *loop;
    uint64_t wait_limit; /* milliseconds */
    /* The request is to make a connection. It stays in its queue. */
    void (*connect)(struct queue_entry *entry);
    /* The request is to use this one, and leave its queue. False if there is no room on it. */
    bool (*share)(struct queue_entry *entry, struct origin_connection *connection);

    struct table by_destination;
    struct list all;
    struct cache stream_limits;
};

void connect_queues_init(struct connect_queues *queues);
/* Every entry must have left. */
void connect_queues_free(struct connect_queues *queues);

/* Calls `connect` before it returns, unless the request may share and has something to wait for. */
void connect_queue_join(struct connect_queues *queues, const struct destination *destination,
                        struct queue_entry *entry, bool may_share);
/* Does nothing to an entry that is in no queue. */
void connect_queue_leave(struct queue_entry *entry, bool has_failed);

/* A new connection takes this many requests at once: 1 in HTTP/1.1. */
void connect_queue_note_limit(struct connect_queues *queues, const struct destination *destination,
                              size_t stream_limit);
/* Fills a new HTTP/2 connection, whose limit is known, with requests that have none yet. */
void connect_queue_offer(struct connect_queues *queues, struct origin_connection *connection);
