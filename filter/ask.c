#include "filter/ask.h"

#include "filter/graphql.h"
#include "filter/hold.h"
#include "ipc/approval_request.h"

enum {
    BACKLOG_LIMIT = 16 * 1024 * 1024, /* of approval requests that the supervisor has yet to read */
};

static struct exchange *exchange_of(struct link *link)
{
    return CONTAINER_OF(link, struct exchange, ask.link);
}

bool ask_is_owed(const struct exchange *exchange)
{
    return decision_asks(exchange->decision) && !exchange->ask.is_approved;
}

/* The origin gets these two from the URL and the body, whatever the fields say. */
static void write_fields(const struct http_fields *fields, struct buffer *output)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->kind != FIELD_HOST && field->kind != FIELD_CONTENT_LENGTH)
            buffer_printf(output, "%.*s: %.*s\n", SLICE_PRINT(field->name),
                          SLICE_PRINT(field->value));
    }
}

static void write_url(const struct exchange *exchange, struct buffer *output)
{
    buffer_printf(output, "%s://", scheme_name(exchange->destination.scheme));
    destination_write_authority(&exchange->destination, output);
    /* RFC 9112 section 3.2.4: the URL of "OPTIONS *" has an empty path. */
    if (!slice_is(exchange->request.target, "*"))
        buffer_append(output, exchange->request.target);
}

static bool may_ask(struct exchange *exchange)
{
    const struct stream *stream = exchange->worker->asker.stream;
    const struct destination *destination = &exchange->destination;
    if (destination->address.family != ADDRESS_NONE &&
        !policy_permits_address(exchange->policy, destination, &destination->address, false))
        return exchange_refuse(exchange, REFUSAL_ADDRESS_BLOCKED, "%s", destination->host);
    if (!stream)
        return exchange_refuse(exchange, REFUSAL_NOT_APPROVED, "the operator cannot be asked");
    return stream_backlog(stream) < BACKLOG_LIMIT ||
           exchange_refuse(exchange, REFUSAL_OVERLOADED, "too many requests wait for approval");
}

/* The caller has filled in what only a request has. */
static void put_approval_request(struct exchange *exchange,
                                 struct approval_request approval_request)
{
    if (!may_ask(exchange))
        return;
    struct buffer url = {0};
    write_url(exchange, &url);
    approval_request.sandbox = exchange->sandbox;
    approval_request.policy = exchange->policy->name;
    approval_request.rule = slice_take(exchange->decision.rule, AUDIT_TEXT_LIMIT);
    approval_request.url = buffer_slice(&url);
    approval_request.lacks_allow = exchange->decision.lacks_allow;
    approval_request.timeout = exchange->policy->timeouts.ask;

    struct asker *asker = &exchange->worker->asker;
    exchange->ask.number = asker->next_number++;
    list_append(&asker->waiting, &exchange->ask.link);
    struct approval_request_message message = {.type = APPROVAL_REQUEST_ASK,
                                               .number = exchange->ask.number,
                                               .approval_request = approval_request};
    approval_request_message_write(&message, stream_output(asker->stream));
    buffer_free(&url);
}

static bool passes_graphql(struct exchange *exchange)
{
    enum graphql_step step = graphql_check_head(exchange, hold_head(exchange));
    return step == GRAPHQL_STEP_FORWARD ||
           (step == GRAPHQL_STEP_READ_BODY && graphql_check_body(exchange, hold_body(exchange)));
}

static void on_whole_request(struct exchange *exchange)
{
    const struct ask_steps *steps = exchange->ask.steps;
    secret_set secrets = 0;
    if ((steps->rehearse && !steps->rehearse(exchange, &secrets)) || !passes_graphql(exchange))
        return;

    const struct http_head *head = hold_head(exchange);
    struct buffer headers = {0};
    struct buffer trailers = {0};
    struct buffer names = {0};
    write_fields(&head->fields, &headers);
    write_fields(hold_trailers(exchange), &trailers);
    exchange_name_secrets(exchange, secrets, &names);
    put_approval_request(exchange,
                         (struct approval_request){
                             .method = head->is_websocket ? SLICE("WEBSOCKET") : head->method,
                             .headers = buffer_slice(&headers),
                             .trailers = buffer_slice(&trailers),
                             .secrets = buffer_slice(&names),
                             .body = hold_body(exchange),
                             .has_override = exchange->request.has_override,
                         });
    buffer_free(&names);
    buffer_free(&trailers);
    buffer_free(&headers);
}

void ask_about_request(struct exchange *exchange, const struct http_head *head,
                       const struct ask_steps *steps)
{
    exchange->ask.steps = steps;
    hold_whole_request(exchange, head, APPROVAL_REQUEST_BODY_LIMIT, on_whole_request);
}

void ask_about_tunnel(struct exchange *exchange, const struct ask_steps *steps)
{
    exchange->ask.steps = steps;
    put_approval_request(exchange, (struct approval_request){.method = SLICE("CONNECT")});
}

bool ask_withdraw(struct exchange *exchange)
{
    if (!exchange->ask.link.list)
        return false;
    list_remove(&exchange->ask.link);
    struct approval_request_message message = {.type = APPROVAL_REQUEST_WITHDRAW,
                                               .number = exchange->ask.number};
    approval_request_message_write(&message, stream_output(exchange->worker->asker.stream));
    return true;
}

static struct failure failure_for(enum verdict verdict)
{
    switch (verdict) {
    case VERDICT_EXPIRED:
        return failure_of(REFUSAL_NOT_APPROVED, "nobody answered within ask_timeout");
    case VERDICT_QUEUE_FULL:
        return failure_of(REFUSAL_OVERLOADED, "too many requests wait for approval");
    case VERDICT_UNRECORDED:
        return failure_of(REFUSAL_AUDIT_FAILED, NULL);
    default:
        return failure_of(REFUSAL_NOT_APPROVED, "the operator said no");
    }
}

static void obey(struct exchange *exchange, const struct approval_request_message *message)
{
    list_remove(&exchange->ask.link);
    exchange->record.approval = arena_copy(&exchange->arena, message->id);
    if (message->verdict != VERDICT_APPROVED) {
        exchange_end(exchange, failure_for(message->verdict));
    } else if (worker_audit_is_failing(exchange->worker)) {
        exchange_end(exchange, failure_for(VERDICT_UNRECORDED));
    } else {
        exchange->ask.is_approved = true;
        exchange->ask.steps->approved(exchange);
    }
}

/* Null if its approval request has been withdrawn. */
static struct exchange *find_waiting(const struct asker *asker, uint64_t number)
{
    LIST_EACH (link, &asker->waiting) {
        if (exchange_of(link)->ask.number == number)
            return exchange_of(link);
    }
    return NULL;
}

static void lose_stream(struct asker *asker)
{
    while (asker->waiting.first)
        exchange_refuse(exchange_of(asker->waiting.first), REFUSAL_NOT_APPROVED,
                        "the operator cannot be asked");
    stream_close(asker->stream, STREAM_DROP);
    asker->stream = NULL;
}

static void on_stream(void *owner)
{
    struct asker *asker = owner;
    struct buffer *input = &asker->stream->input;
    struct slice rest = buffer_slice(input);
    struct approval_request_message message;
    enum approval_request_reading reading = APPROVAL_REQUEST_READ;
    while ((reading = approval_request_message_read(&rest, &message)) == APPROVAL_REQUEST_READ) {
        REQUIRE(message.type == APPROVAL_REQUEST_VERDICT);
        struct exchange *exchange = find_waiting(asker, message.number);
        if (exchange)
            obey(exchange, &message);
    }
    REQUIRE(reading == APPROVAL_REQUEST_INCOMPLETE);
    buffer_consume(input, buffer_length(input) - rest.length);
    if (asker->stream->status != STREAM_OPEN)
        lose_stream(asker);
}

void ask_attach(struct worker *worker, int descriptor)
{
    worker->asker.stream = stream_new(worker->loop, descriptor, NULL);
    stream_own(worker->asker.stream, on_stream, &worker->asker);
}
