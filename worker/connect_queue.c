#include "worker/connect_queue.h"

#include <stdlib.h>

#include "lib/net/http2.h"

enum {
    REMEMBERED_ORIGINS = 1024,
};

/* The requests for one destination. It lasts while it has any. */
struct connect_queue {
    struct connect_queues *queues;
    struct link link;
    struct slice key;
    struct destination_key key_storage;
    size_t stream_limit; /* expected of each new connection */
    struct list connecting;
    struct list waiting;
    struct task settle;
};

static struct queue_entry *entry_of(struct link *link)
{
    return CONTAINER_OF(link, struct queue_entry, link);
}

static void free_queue(struct connect_queue *queue)
{
    task_cancel(&queue->settle);
    table_remove(&queue->queues->by_destination, queue->key);
    list_remove(&queue->link);
    free(queue);
}

static void stop_waiting(struct queue_entry *entry)
{
    timer_cancel(&entry->timer);
    list_remove(&entry->link);
    list_append(&entry->queue->connecting, &entry->link);
    entry->queue->queues->connect(entry);
}

static void on_timeout(struct timer *timer)
{
    stop_waiting(CONTAINER_OF(timer, struct queue_entry, timer));
}

static bool needs_connection(const struct connect_queue *queue)
{
    return queue->waiting.count > queue->connecting.count * (queue->stream_limit - 1);
}

static void settle(struct task *task)
{
    struct connect_queue *queue = CONTAINER_OF(task, struct connect_queue, settle);
    while (needs_connection(queue))
        stop_waiting(entry_of(queue->waiting.first));
    if (!queue->connecting.first)
        free_queue(queue);
}

static size_t recall_limit(struct connect_queues *queues, struct slice key)
{
    const size_t *limit = cache_get(&queues->stream_limits, key, 0);
    return limit ? *limit : HTTP2_STREAM_LIMIT;
}

static struct connect_queue *find_or_make_queue(struct connect_queues *queues,
                                                const struct destination *destination)
{
    struct destination_key key;
    struct connect_queue *queue =
        table_get(&queues->by_destination, destination_key(destination, 0, &key));
    if (queue)
        return queue;
    queue = allocate(sizeof *queue);
    queue->key = destination_key(destination, 0, &queue->key_storage);
    queue->queues = queues;
    queue->stream_limit = recall_limit(queues, queue->key);
    queue->settle.run = settle;
    table_put(&queues->by_destination, queue->key, queue);
    list_append(&queues->all, &queue->link);
    return queue;
}

void connect_queue_join(struct connect_queues *queues, const struct destination *destination,
                        struct queue_entry *entry, bool may_share)
{
    struct connect_queue *queue = find_or_make_queue(queues, destination);
    *entry = (struct queue_entry){.queue = queue, .may_share = may_share};
    timer_init(&entry->timer, queues->loop, on_timeout);
    list_append(&queue->waiting, &entry->link);
    if (!may_share || needs_connection(queue))
        stop_waiting(entry);
    else
        timer_set(&entry->timer, queues->wait_limit);
}

void connect_queue_leave(struct queue_entry *entry, bool has_failed)
{
    struct connect_queue *queue = entry->queue;
    if (!queue)
        return;
    /* One failure says little of the next attempt, and to try in turn would add up the delays. */
    if (has_failed && entry->link.list == &queue->connecting)
        queue->stream_limit = 1;
    timer_cancel(&entry->timer);
    list_remove(&entry->link);
    entry->queue = NULL;
    task_schedule(queue->queues->loop, &queue->settle);
}

void connect_queue_note_limit(struct connect_queues *queues, const struct destination *destination,
                              size_t stream_limit)
{
    struct destination_key storage;
    struct slice key = destination_key(destination, 0, &storage);
    stream_limit = size_max(1, stream_limit);
    if (recall_limit(queues, key) != stream_limit) {
        size_t *kept = allocate(sizeof *kept);
        *kept = stream_limit;
        cache_put(&queues->stream_limits, key, kept, UINT64_MAX);
    }
    struct connect_queue *queue = table_get(&queues->by_destination, key);
    if (queue) {
        queue->stream_limit = stream_limit;
        task_schedule(queues->loop, &queue->settle);
    }
}

/* Sending one request may end others, so no place in a list is kept across a callback. */
static struct queue_entry *find_sharer(const struct connect_queue *queue)
{
    if (queue->waiting.first)
        return entry_of(queue->waiting.first);
    LIST_EACH (link, &queue->connecting) {
        if (entry_of(link)->may_share && !entry_of(link)->connection)
            return entry_of(link);
    }
    return NULL;
}

void connect_queue_offer(struct connect_queues *queues, struct origin_connection *connection)
{
    struct destination_key key;
    struct connect_queue *queue =
        table_get(&queues->by_destination, destination_key(&connection->destination, 0, &key));
    if (!queue)
        return;
    LIST_EACH (link, &queue->connecting) {
        if (entry_of(link)->connection == connection)
            connect_queue_leave(entry_of(link), false);
    }
    struct queue_entry *entry = find_sharer(queue);
    while (entry && queues->share(entry, connection))
        entry = find_sharer(queue);
}

void connect_queues_init(struct connect_queues *queues)
{
    queues->stream_limits = (struct cache){.limit = REMEMBERED_ORIGINS, .release = free};
}

void connect_queues_free(struct connect_queues *queues)
{
    LIST_EACH (link, &queues->all)
        free_queue(CONTAINER_OF(link, struct connect_queue, link));
    table_free(&queues->by_destination);
    cache_clear(&queues->stream_limits);
}
