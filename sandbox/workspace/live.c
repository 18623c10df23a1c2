/* The loop that keeps the host and the view in step while the command runs. */
#include <limits.h>
#include <poll.h>
#include <time.h>

#include "sandbox/workspace/sync.h"

/* In milliseconds. */
enum {
    /* A lock or temporary file has mostly gone again by then, and is never copied. */
    SETTLING_TIME = 20,
    /* Between searches for changes, when inotify's limits leave some folder without a watch. */
    SEARCH_INTERVAL = 1000,
    RETRY_INTERVAL = 500,
    /* Copying one file takes at most about a tenth of the time. */
    REST_FACTOR = 9,
};

enum queue {
    QUEUE_URGENT, /* key files that the host has written, which must be masked at once */
    QUEUE_SETTLING,
    QUEUE_RESTING, /* the only one that is not in order of time */
};

static uint64_t now(void)
{
    struct timespec time;
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

static void enqueue(struct sync *sync, struct record *record, unsigned events, bool is_urgent)
{
    record->events |= events;
    if (record->queued.list && !is_urgent)
        return;
    list_remove(&record->queued);
    record->due = is_urgent ? 0 : now() + SETTLING_TIME;
    enum queue queue = is_urgent ? QUEUE_URGENT : QUEUE_SETTLING;
    if (!is_urgent && record->rest_until > record->due) {
        record->due = record->rest_until;
        queue = QUEUE_RESTING;
    }
    list_append(&sync->queues[queue], &record->queued);
}

void sync_retry(struct sync *sync, struct record *record)
{
    list_remove(&record->queued);
    record->rest_until = now() + RETRY_INTERVAL;
    enqueue(sync, record, EVENT_HOST | EVENT_WRITTEN | EVENT_DEEP, false);
}

static void take_event(void *context, const char *path, unsigned events)
{
    struct sync *sync = context;
    struct record *record = records_get(&sync->records, path);
    bool is_from_host = events & EVENT_HOST;
    if (is_from_host && events & (EVENT_DEEP | EVENT_MODE))
        sync->is_fresh = false;
    record->is_replaced_on_host |= is_from_host && events & EVENT_DEEP;
    /* One that is masked already stays so, and can wait until its editor has finished. */
    enqueue(sync, record, events,
            is_from_host && !(record->flags & RECORD_MASKED) && is_key_file_name(path));
}

void sync_take_events(struct sync *sync)
{
    if (sync->watches)
        watches_read(sync->watches, take_event, sync);
}

void sync_queue_children(struct sync *sync, const char *path)
{
    struct words children = {0};
    tree_list(sync->plan->host, path, &children);
    for (size_t i = 0; i < children.count; i++)
        take_event(sync, children.items[i], EVENT_HOST | EVENT_DEEP | EVENT_BELOW);
    words_free(&children);
}

static struct record *first_due(const struct sync *sync)
{
    struct record *first = NULL;
    for (enum queue queue = 0; queue < COUNT_OF(sync->queues); queue++) {
        LIST_EACH (link, &sync->queues[queue]) {
            struct record *record = CONTAINER_OF(link, struct record, queued);
            first = !first || record->due < first->due ? record : first;
            if (queue != QUEUE_RESTING)
                break;
        }
    }
    return first;
}

static void handle(struct sync *sync, struct record *record)
{
    unsigned events = record->events;
    record->events = 0;
    if (record->queued.list == &sync->queues[QUEUE_RESTING] && events & EVENT_DEEP)
        sync->is_fresh = false;
    list_remove(&record->queued);
    uint64_t began = now();
    sync_path(sync, record->path, events);
    uint64_t ended = now();
    record->rest_until = events & EVENT_DEEP ? 0 : ended + (ended - began) * REST_FACTOR;
}

void sync_mask_next(struct sync *sync)
{
    struct link *first = sync->queues[QUEUE_URGENT].first;
    if (!first || !sync->watches || sync->is_masking)
        return;
    sync->is_masking = true;
    handle(sync, CONTAINER_OF(first, struct record, queued));
    sync->is_masking = false;
}

static void search(struct sync *sync, bool includes_host)
{
    const struct words *layers = &sync->plan->lists[PLAN_LAYERS];
    sync->is_fresh = false;
    sync->is_recovering = includes_host;
    for (size_t i = 0; i < layers->count; i++) {
        struct words paths = {0};
        tree_list(sync->plan->upper, layers->items[i], &paths);
        sync_paths(sync, &paths, EVENT_VIEW | EVENT_DEEP);
        if (includes_host) {
            tree_list(sync->plan->host, layers->items[i], &paths);
            tree_list(sync->view, layers->items[i], &paths);
            sync_paths(sync, &paths, EVENT_HOST | EVENT_DEEP | EVENT_BELOW);
        }
    }
    sync->is_recovering = false;
}

void sync_live(struct sync *sync, int until)
{
    struct watches *watches = sync->watches;
    uint64_t next_search = 0;
    struct pollfd sources[] = {{until, POLLIN, 0}, {watches->descriptor, POLLIN, 0}};
    while (!sources[0].revents) {
        sync_take_events(sync);
        uint64_t began = now();
        if (watches->has_overflowed || (watches->lacks_view && began >= next_search)) {
            bool includes_host = watches->has_overflowed;
            watches->has_overflowed = false;
            search(sync, includes_host);
            next_search = now() + SEARCH_INTERVAL + (now() - began) * REST_FACTOR;
        }
        struct record *record = first_due(sync);
        uint64_t due = record ? record->due : UINT64_MAX;
        if (record && due <= now())
            handle(sync, record);
        due = watches->lacks_view && next_search < due ? next_search : due;
        uint64_t wait = due - (due < now() ? due : now());
        /* If the wait is short, events wait too, and are read in larger batches. */
        poll(sources, wait <= 2 ? 1 : 2, wait > INT_MAX ? -1 : (int)wait);
    }
}
