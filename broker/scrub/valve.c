#include "broker/scrub/valve.h"

#include <stdlib.h>

struct valve {
    struct http_end client;
    struct http_end origin;
    void (*catch_up)(void *owner);
    void *owner;
    struct link link;  /* in the queue while it is shut */
    struct timer turn; /* set while it is first in the queue */

    /* What waits for it to open. */
    struct arena arena;
    bool has_finish;
    bool has_close;
    struct http_fields trailers;
    struct failure failure;
};

/* A thread has one loop. */
static _Thread_local struct list queue;

static void call_first(void)
{
    if (queue.first)
        timer_set(&CONTAINER_OF(queue.first, struct valve, link)->turn, 0);
}

static void leave_queue(struct valve *valve)
{
    bool was_first = queue.first == &valve->link;
    list_remove(&valve->link);
    timer_cancel(&valve->turn);
    if (was_first)
        call_first();
}

static void on_turn(struct timer *timer)
{
    struct valve *valve = CONTAINER_OF(timer, struct valve, turn);
    list_remove(&valve->link);
    list_append(&queue, &valve->link);
    call_first();
    valve->catch_up(valve->owner);
}

void valve_set(struct valve *valve, bool is_shut)
{
    is_shut = is_shut && valve->client.peer;
    if (!is_shut) {
        leave_queue(valve);
    } else if (!valve->link.list) {
        list_append(&queue, &valve->link);
        if (queue.first == &valve->link)
            call_first();
    }
    http_set_full(&valve->origin, is_shut || valve->client.paused);
    if (!is_shut && valve->has_finish) {
        valve->has_finish = false;
        http_send_finish(&valve->client, &valve->trailers);
    }
    if (!is_shut && valve->has_close)
        http_close(&valve->client, valve->failure);
}

static struct valve *from_client(struct http_end *end)
{
    return CONTAINER_OF(end, struct valve, client);
}

static void on_request_data(struct http_end *end, struct slice data)
{
    http_send_data(&from_client(end)->origin, data);
}

static void on_request_finish(struct http_end *end, struct http_fields *trailers)
{
    http_send_finish(&from_client(end)->origin, trailers);
}

static void on_client_flow(struct http_end *end)
{
    struct valve *valve = from_client(end);
    http_set_narrow(&valve->origin, end->is_narrow);
    http_set_full(&valve->origin, valve->link.list || end->paused);
}

static void on_client_closed(struct http_end *end, struct failure failure)
{
    leave_queue(from_client(end));
    http_close(&from_client(end)->origin, failure);
}

static struct valve *from_origin(struct http_end *end)
{
    return CONTAINER_OF(end, struct valve, origin);
}

static void on_reply_data(struct http_end *end, struct slice data)
{
    http_send_data(&from_origin(end)->client, data);
}

static void on_reply_finish(struct http_end *end, struct http_fields *trailers)
{
    struct valve *valve = from_origin(end);
    valve->has_finish = valve->link.list != NULL;
    if (valve->has_finish)
        valve->trailers = http_fields_copy(trailers, &valve->arena);
    else
        http_send_finish(&valve->client, trailers);
}

static void on_origin_flow(struct http_end *end)
{
    http_set_narrow(&from_origin(end)->client, end->is_narrow);
    http_set_full(&from_origin(end)->client, end->paused);
}

static void on_origin_closed(struct http_end *end, struct failure failure)
{
    struct valve *valve = from_origin(end);
    valve->has_close = true;
    valve->failure = failure;
    valve->failure.detail = arena_copy(&valve->arena, failure.detail);
    if (!valve->link.list)
        http_close(&valve->client, failure);
}

struct valve *valve_insert(struct http_end *end, struct loop *loop, void (*catch_up)(void *owner),
                           void *owner)
{
    /* Both heads have passed by now. */
    static const struct http_handlers requests = {NULL, on_request_data, on_request_finish,
                                                  on_client_flow, on_client_closed};
    static const struct http_handlers replies = {NULL, on_reply_data, on_reply_finish,
                                                 on_origin_flow, on_origin_closed};
    struct http_end *origin = end->peer;
    REQUIRE(origin);
    struct valve *valve = allocate(sizeof *valve);
    valve->client = (struct http_end){&requests, end, origin->paused, origin->is_narrow};
    valve->origin = (struct http_end){&replies, origin, end->paused, end->is_narrow};
    end->peer = &valve->client;
    origin->peer = &valve->origin;
    valve->catch_up = catch_up;
    valve->owner = owner;
    timer_init(&valve->turn, loop, on_turn);
    return valve;
}

void valve_free(struct valve *valve)
{
    if (!valve)
        return;
    REQUIRE(!valve->client.peer && !valve->origin.peer && !valve->link.list);
    arena_free(&valve->arena);
    free(valve);
}
