#include "filter/lookup.h"

enum {
    REPLY_LIMIT = 16 * 1024,
};

struct lookup {
    struct http_end end; /* stands for the client of the new exchange */
    struct exchange *waiting;
    struct task resumption;
    struct buffer reply;
    struct charge memory;
    unsigned status;
    bool is_whole;
    bool has_ended;
};

static struct lookup *lookup_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct lookup, end);
}

static void resume(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, resumption);
    lookup->has_ended = true;
    if (lookup->waiting->state == EXCHANGE_WAITING)
        chain_resume(lookup->waiting);
}

/* In a task, since a refusal comes while the filter that asks is still running. */
static void on_closed(struct http_end *end, struct failure failure)
{
    (void)failure;
    task_schedule(lookup_of(end)->waiting->worker->loop, &lookup_of(end)->resumption);
}

static void give_up(struct http_end *end)
{
    http_close(end, (struct failure){0});
    on_closed(end, (struct failure){0});
}

static void on_head(struct http_end *end, struct http_head *head)
{
    lookup_of(end)->status = head->status;
}

static void on_data(struct http_end *end, struct slice data)
{
    struct lookup *lookup = lookup_of(end);
    size_t length = buffer_length(&lookup->reply) + data.length;
    if (length <= REPLY_LIMIT && charge_try(&lookup->memory, length, BUDGET_KEEP))
        buffer_append(&lookup->reply, data);
    else
        give_up(end);
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    lookup_of(end)->is_whole = true;
}

static void on_flow(struct http_end *end)
{
    (void)end;
}

bool lookup_has_ended(const struct exchange *exchange, struct slice *reply)
{
    const struct lookup *lookup = exchange->lookup;
    if (!lookup || !lookup->has_ended)
        return false;
    *reply = lookup->is_whole && lookup->status == 200 ? buffer_slice(&lookup->reply) : SLICE("");
    return true;
}

void lookup_start(struct exchange *exchange, struct http_head *head, struct slice body)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};
    REQUIRE(exchange->chain->has_secrets && !exchange->lookup && !exchange->is_lookup);
    struct lookup *lookup = exchange->lookup = arena_array(&exchange->arena, 1, sizeof *lookup);
    *lookup = (struct lookup){.end.handlers = &handlers,
                              .waiting = exchange,
                              .resumption.run = resume,
                              .memory.account = exchange->pace.itself.account};

    struct exchange *own =
        exchange_new(exchange->policy_context, exchange->tenant, exchange->chain);
    own->is_lookup = own->is_approved = true;
    own->destination.scheme = SCHEME_HTTPS;
    http_link(&lookup->end, &own->client);
    head->has_body = body.length > 0;
    head->length = body.length;
    http_send_head(&lookup->end, head);
    http_send_data(&lookup->end, body);
    http_send_finish(&lookup->end, &(struct http_fields){0});
}

/* Not when the exchange ends: whoever ends it may be walking the worker's list of exchanges. */
void lookup_release(struct exchange *exchange)
{
    struct lookup *lookup = exchange->lookup;
    if (!lookup)
        return;
    http_close(&lookup->end, (struct failure){0});
    task_cancel(&lookup->resumption);
    charge_set(&lookup->memory, 0);
    buffer_free(&lookup->reply);
}
