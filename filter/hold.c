#include "filter/hold.h"

enum {
    PIECE_SIZE = 256 * 1024,      /* of a whole body, as it goes to the origin */
    COPY_LIMIT = 2 * 1024 * 1024, /* a longer body grows where it is */
    GROWTH = 16,
};

struct hold {
    struct exchange *exchange;
    struct http_head head;
    struct buffer body;
    bool finished;
    bool is_stalled; /* some has been sent, and the origin is full */
    struct task resumption;
    struct http_fields trailers;
    size_t limit;   /* 0 unless a filter waits for the whole body */
    size_t awaited; /* the length at which the waiting filter is called again; 0 if none reads */
    struct failure refusal; /* for when the rest of the body has been dropped */
};

static struct hold *begin(struct exchange *exchange, const struct http_head *head)
{
    exchange->hold = arena_array(&exchange->arena, 1, sizeof *exchange->hold);
    exchange->hold->exchange = exchange;
    exchange->hold->head = http_head_copy(head, &exchange->arena);
    return exchange->hold;
}

/* Some of an opaque body is read ahead, since a client that is paused cannot be seen to leave. */
static void pause_unless_read(const struct hold *hold)
{
    bool reads_ahead =
        hold->exchange->is_body_opaque && buffer_length(&hold->body) < APPROVAL_REQUEST_BODY_LIMIT;
    if (!hold->awaited && !hold->finished)
        http_set_full(&hold->exchange->client,
                      hold->head.has_body && !reads_ahead && !hold->refusal.refusal);
}

void hold_request(struct exchange *exchange, const struct http_head *head)
{
    pause_unless_read(exchange->hold ? exchange->hold : begin(exchange, head));
}

void hold_refuse(struct exchange *exchange, struct failure failure)
{
    struct hold *hold = exchange->hold;
    if (!hold || hold->finished || !exchange->is_body_opaque || !hold->head.has_body ||
        http_fields_find(&hold->head.fields, FIELD_EXPECT)) {
        exchange_end(exchange, failure);
        return;
    }
    hold->refusal = failure;
    hold->refusal.detail = arena_copy(&exchange->arena, failure.detail);
    pause_unless_read(hold);
}

struct failure hold_refusal(const struct exchange *exchange)
{
    return exchange->hold->refusal;
}

static void refuse_as_too_large(struct exchange *exchange)
{
    exchange_refuse(exchange, REFUSAL_BODY_TOO_LARGE,
                    "keyhole has to read it whole, and reads at most %zu KiB",
                    exchange->hold->limit / 1024);
}

bool hold_start_of_body(struct exchange *exchange, const struct http_head *head, size_t count)
{
    struct hold *hold = exchange->hold ? exchange->hold : begin(exchange, head);
    if (hold->finished || buffer_length(&hold->body) >= count)
        return true;
    if (http_fields_find(&hold->head.fields, FIELD_EXPECT)) {
        /* The origin hears nothing until the body is here, so we answer for it. */
        http_fields_remove(&hold->head.fields, FIELD_EXPECT);
        http_send_head(&exchange->client,
                       &(struct http_head){.status = 100, .length = HTTP_LENGTH_UNKNOWN});
    }
    hold->awaited = count;
    http_set_full(&exchange->client, false);
    return false;
}

bool hold_whole_body(struct exchange *exchange, const struct http_head *head, size_t limit)
{
    struct hold *hold = exchange->hold ? exchange->hold : begin(exchange, head);
    hold->limit = limit;
    if ((head->length != HTTP_LENGTH_UNKNOWN && head->length > limit) ||
        buffer_length(&hold->body) > limit) {
        refuse_as_too_large(exchange);
        return false;
    }
    return hold_start_of_body(exchange, head, SIZE_MAX);
}

bool hold_for_approval(struct exchange *exchange, const struct http_head *head)
{
    return exchange->is_body_opaque || hold_whole_body(exchange, head, APPROVAL_REQUEST_BODY_LIMIT);
}

struct http_head *hold_head(struct exchange *exchange)
{
    return &exchange->hold->head;
}

struct slice hold_body(const struct exchange *exchange)
{
    return buffer_slice(&exchange->hold->body);
}

bool hold_is_whole(const struct exchange *exchange)
{
    return exchange->hold->finished;
}

struct http_fields *hold_trailers(struct exchange *exchange)
{
    return &exchange->hold->trailers;
}

void hold_replace_body(struct exchange *exchange, struct slice body)
{
    struct hold *hold = exchange->hold;
    if (body.data != hold_body(exchange).data || body.length != buffer_length(&hold->body)) {
        struct buffer replaced = {0};
        buffer_append(&replaced, body);
        buffer_free(&hold->body);
        hold->body = replaced;
    }
    /* Only a body of unknown length can have trailers. */
    if (hold->head.has_body && hold->trailers.count == 0) {
        hold->head.length = body.length;
        hold->head.has_body = hold->head.length > 0;
    }
}

static void wake_reader(struct hold *hold)
{
    if (!hold->awaited || (!hold->finished && buffer_length(&hold->body) < hold->awaited))
        return;
    hold->awaited = 0;
    chain_resume(hold->exchange);
}

/*
 * Doubling would copy the body and touch twice the pages. A declared length is only a claim, and
 * room that stays empty may be pages that were in use before, so the tenant is charged for it.
 */
static void make_room(struct hold *hold, size_t count)
{
    size_t length = buffer_length(&hold->body);
    if (!hold->limit || hold->head.length == HTTP_LENGTH_UNKNOWN || length >= COPY_LIMIT ||
        hold->body.capacity - hold->body.end >= count)
        return;
    size_t wanted = size_min((size_t)hold->head.length, GROWTH * (length + count));
    if (wanted > length + count &&
        charge_try(&hold->exchange->pace.held, wanted, BUDGET_READ_AHEAD))
        (void)buffer_reserve(&hold->body, wanted - length);
}

void hold_take_data(struct exchange *exchange, struct slice data)
{
    struct hold *hold = exchange->hold;
    struct charge *held = &exchange->pace.held;
    /* What has been checked or approved is what goes. */
    REQUIRE(!hold->finished);
    if (hold->refusal.refusal)
        return;
    size_t length = buffer_length(&hold->body) + data.length;
    if (hold->limit && length > hold->limit) {
        refuse_as_too_large(exchange);
    } else if (!charge_try(held, size_max(held->bytes, length), BUDGET_KEEP)) {
        exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many bodies are waiting");
    } else {
        make_room(hold, data.length);
        buffer_append_bulk(&hold->body, data);
        pause_unless_read(hold);
        wake_reader(hold);
    }
}

void hold_take_finish(struct exchange *exchange, const struct http_fields *trailers)
{
    struct hold *hold = exchange->hold;
    hold->finished = true;
    hold->trailers = http_fields_copy(trailers, &exchange->arena);
    if (exchange_survives(exchange, hold->refusal))
        wake_reader(hold);
}

void hold_send_rest(struct exchange *exchange)
{
    struct hold *hold = exchange->hold;
    hold->is_stalled = false;
    while (hold->finished && buffer_length(&hold->body) > PIECE_SIZE && exchange->origin.peer) {
        if (exchange->origin.paused) {
            hold->is_stalled = true;
            return;
        }
        chain_send_data(exchange, slice_take(buffer_slice(&hold->body), PIECE_SIZE));
        buffer_consume(&hold->body, PIECE_SIZE);
    }
    if (buffer_length(&hold->body))
        chain_send_data(exchange, buffer_slice(&hold->body));
    if (hold->finished)
        chain_send_finish(exchange, &hold->trailers);
    hold_drop(exchange);
    http_set_full(&exchange->client, exchange->origin.paused);
}

static void resume(struct task *task)
{
    hold_send_rest(CONTAINER_OF(task, struct hold, resumption)->exchange);
}

/* In a task, since the next stage may report room before it has sent the head. */
void hold_resume(struct exchange *exchange)
{
    struct hold *hold = exchange->hold;
    if (!hold->is_stalled)
        return;
    hold->resumption.run = resume;
    task_schedule(exchange->worker->loop, &hold->resumption);
}

void hold_drop(struct exchange *exchange)
{
    task_cancel(&exchange->hold->resumption);
    charge_set(&exchange->pace.held, 0);
    buffer_free(&exchange->hold->body);
    exchange->hold = NULL;
}
