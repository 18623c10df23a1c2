/*
 * How an exchange travels. Each stage (a codec, the wire, the policy) has an `http_end` for each
 * neighbour, and two linked ends pass these to each other:
 *
 *     towards the origin:  head, data..., finish
 *     towards the client:  interim heads..., head, data..., finish
 *
 * After a 101 data flows both ways, with no second finish towards the origin.
 *
 * Either end may close at any time, which unlinks both; every exchange ends that way. A close
 * before `finish` means that the message is cut short. Sending on an unlinked end does nothing.
 *
 * A handler may send and close. It never parses more input and never frees its own stage, since its
 * caller may be that very stage: it leaves both to a task.
 */
#pragma once

#include "lib/base/refusal.h"
#include "lib/http/message.h"

/* The most that a paused end may still send, because it had already read it. */
#define HTTP_BURST_LIMIT ((size_t)2 * 1024 * 1024)

/* How far a source may read ahead of the next stage: at first, and once it has been given room. */
#define HTTP_NARROW_WINDOW ((size_t)32 * 1024)
#define HTTP_WIDE_WINDOW ((size_t)512 * 1024)

/* Why an exchange ended. {0} means that it completed, or that the client went away. */
struct failure {
    enum refusal refusal;
    struct slice detail;  /* for the client; lasts for the call */
    uint32_t reset;       /* the code of an HTTP/2 reset, to pass on; or 0 */
    uint32_t retry_after; /* with REFUSAL_LIMIT: in seconds, or 0 if no wait would help */
    bool is_unsent;       /* the stage that says so has passed nothing towards the origin */
};

/* Whether it is a limit that is worth a wait. The model SDKs ignore a longer Retry-After. */
static inline bool failure_clears_soon(struct failure failure)
{
    return failure.refusal == REFUSAL_LIMIT && failure.retry_after > 0 && failure.retry_after <= 60;
}

struct http_end;

struct http_handlers {
    void (*head)(struct http_end *end, struct http_head *head);
    void (*data)(struct http_end *end, struct slice data);
    void (*finish)(struct http_end *end, struct http_fields *trailers);
    void (*flow)(struct http_end *end); /* `paused` or `is_narrow` has changed */
    void (*closed)(struct http_end *end, struct failure failure);
};

struct http_end {
    const struct http_handlers *handlers;
    struct http_end *peer;
    bool paused;    /* the peer is full: stop reading what would go to it */
    bool is_narrow; /* what goes to the peer has the narrow window */
};

static inline struct failure failure_of(enum refusal refusal, const char *detail)
{
    return (struct failure){.refusal = refusal, .detail = slice_of(detail)};
}

static inline bool http_is_interim(const struct http_head *head)
{
    return head->status >= 100 && head->status < 200 && head->status != 101;
}

static inline void http_link(struct http_end *a, struct http_end *b)
{
    REQUIRE(!a->peer && !b->peer);
    *a = (struct http_end){.handlers = a->handlers, .peer = b};
    *b = (struct http_end){.handlers = b->handlers, .peer = a};
}

static inline void http_send_head(struct http_end *end, struct http_head *head)
{
    if (end->peer)
        end->peer->handlers->head(end->peer, head);
}

static inline void http_send_data(struct http_end *end, struct slice data)
{
    if (end->peer && data.length)
        end->peer->handlers->data(end->peer, data);
}

/* `trailers` is never null, and is usually empty. */
static inline void http_send_finish(struct http_end *end, struct http_fields *trailers)
{
    if (end->peer)
        end->peer->handlers->finish(end->peer, trailers);
}

/* Says whether this end has more waiting than it wants. */
static inline void http_set_full(struct http_end *end, bool full)
{
    if (end->peer && end->peer->paused != full) {
        end->peer->paused = full;
        end->peer->handlers->flow(end->peer);
    }
}

/* Says how far the peer may read ahead of this end. */
static inline void http_set_narrow(struct http_end *end, bool is_narrow)
{
    if (end->peer && end->peer->is_narrow != is_narrow) {
        end->peer->is_narrow = is_narrow;
        end->peer->handlers->flow(end->peer);
    }
}

static inline void http_close(struct http_end *end, struct failure failure)
{
    struct http_end *peer = end->peer;
    if (!peer)
        return;
    *end = (struct http_end){.handlers = end->handlers};
    *peer = (struct http_end){.handlers = peer->handlers};
    peer->handlers->closed(peer, failure);
}
