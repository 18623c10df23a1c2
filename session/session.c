#include "session/session.h"

#include <poll.h>

#include "filter/record.h"
#include "filter/review.h"
#include "ipc/session_opening.h"
#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    LINGER = 2000,       /* milliseconds for the client to read our last words */
    LOOK_INTERVAL = 250, /* and between looks at a client that waits for the operator */
};

static const struct session_type *type;
static struct child_process process;
static struct destination destination;
static struct watch opening_due;
static struct session *current;

static struct session *session_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct session, exchange);
}

const struct session_target *session_next_target(const struct session *session,
                                                 const struct session_target *previous)
{
    return session_target_at(previous ? previous->next : session->exchange.policy->targets,
                             &destination);
}

static struct slice secret_name(const struct session *session)
{
    return session->exchange.policy->secrets[session->target->secret].name;
}

/* An open connection outlasts a reload only if the new policy has its target too. */
static bool keeps_target(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    return !session->target ||
           policy_has_target(exchange->worker->policy_context->policy, session->target,
                             secret_name(session)) ||
           exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND, "the policy has changed");
}

static void review(struct open_exchange *open)
{
    struct session *session = CONTAINER_OF(open, struct session, exchange.open);
    if (keeps_target(session))
        session->review(open);
}

void session_choose(struct session *session, const struct session_target *target)
{
    REQUIRE(!session->target);
    session->target = target;
    session->exchange.swapped = (secret_set)1 << target->secret;
    if (!session->exchange.is_approved)
        session->exchange.record.rule = target->text;
    SCOPED_STRING wanted = format_string("%s %s", secret_name(session).data, target->user.data);
    if (keeps_target(session))
        control_tell(CONTROL_SECRET_WANTED, 0, wanted);
}

static void on_dialled(void *context, const struct connect_result *result)
{
    struct session *session = context;
    struct exchange *exchange = &session->exchange;
    session->dial = NULL;
    if (result->descriptor < 0 && type->survives_failed_dial && type->survives_failed_dial(session))
        return;
    exchange->report.address = result->address;
    exchange->report.is_own_address = result->is_own_address;
    int server = result->descriptor;
    if (exchange_survives(exchange,
                          server < 0 ? (struct failure){result->refusal, .detail = result->detail}
                                     : review_exchange(exchange)))
        type->on_connected(session, server);
    else
        descriptor_close(&server);
}

void session_dial(struct session *session)
{
    REQUIRE(!session->dial);
    struct connect_request request = {.destination = session->target ? session->target->destination
                                                                     : destination};
    session->dial = connect_start(&session->exchange.worker->connector, session->exchange.policy,
                                  request, on_dialled, session);
}

static void look_at_client(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, timer);
    if (poll(&(struct pollfd){session->client, .events = POLLRDHUP}, 1, 0) > 0)
        exchange_end(&session->exchange, (struct failure){0});
    else
        timer_set(timer, LOOK_INTERVAL);
}

static bool begin(struct exchange *exchange, struct http_head *head)
{
    (void)head;
    timer_cancel(&session_of(exchange)->timer);
    exchange->state = EXCHANGE_FORWARDED;
    type->begin(session_of(exchange));
    return true;
}

static void on_end(struct exchange *exchange, struct failure *failure)
{
    struct session *session = session_of(exchange);
    current = NULL;
    timer_cancel(&session->timer);
    watch_stop(&session->proxy); /* it stays open, or the proxy would close the client too soon */
    connect_cancel(session->dial);
    type->end(session, *failure);
}

static void on_release(struct exchange *exchange)
{
    struct session *session = session_of(exchange);
    descriptor_close(&session->client);
    buffer_free(&session->input);
    buffer_free(&session->output);
    if (!exchange->worker->draining)
        worker_drain(exchange->worker, LINGER);
}

static void on_proxy_gone(struct watch *watch)
{
    exchange_end(&CONTAINER_OF(watch, struct session, proxy)->exchange, (struct failure){0});
}

/* The proxy has named the sandbox and the policy to the supervisor. False if it lied. */
static bool find_tenant(struct worker *worker, struct slice ticket, struct tenant **tenant)
{
    struct slice policy = worker->policy_context->policy->name;
    struct slice sandbox = slice_of(process.sandbox);
    if (ticket.length && worker->ticket_cache.verifier) {
        /* One that has just lapsed is refused when the exchange is judged. */
        (void)!ticket_cache_admit(worker, ticket, tenant).refusal;
        return *tenant && slice_equal((*tenant)->policy, policy) &&
               slice_equal((*tenant)->sandbox, sandbox);
    }
    if (process.tenant_connections)
        *tenant = tenant_new(policy, sandbox);
    return !*tenant || tenant_is_interface(worker, policy, sandbox);
}

static void open_session(struct worker *worker, struct tenant *tenant,
                         const struct session_opening *opening, int proxy, int client)
{
    static const struct filter sending = {.head = begin, .end = on_end, .release = on_release};
    static struct chain chain = {.own[PHASE_SEND] = &sending};
    chain.exchange_size = type->size;
    struct session *session = current =
        session_of(exchange_new(worker->policy_context, tenant, &chain));
    session->exchange.destination = destination;
    session->review = session->exchange.open.review;
    session->exchange.open.review = review;
    session->client = client < 0 ? proxy : client;
    session->is_direct = opening->is_direct;
    if (client >= 0) {
        buffer_append(&session->input, opening->input);
        buffer_append(&session->output, opening->output);
        watch_init(&session->proxy, worker->loop, proxy, WATCH_READ, on_proxy_gone);
        watch_start(&session->proxy);
    }
    struct address address;
    if (address_parse(opening->client, &address))
        record_client(&session->exchange, opening->client);
    timer_init(&session->timer, worker->loop, look_at_client);
    timer_set(&session->timer, LOOK_INTERVAL);
    chain_start(&session->exchange, NULL);
}

/* It reads no further than the opening, which the proxy has sent in one piece. */
static void read_opening(struct watch *watch)
{
    static char space[SESSION_OPENING_LIMIT];
    struct worker *worker = process.workers[0];
    int proxy = watch_descriptor(watch);
    watch_stop(watch);
    struct packet first;
    struct packet rest;
    (void)packet_receive(proxy, false, space, sizeof(uint32_t), &first);
    struct reader reader = reader_of(first.bytes);
    size_t length = size_min(reader_u32(&reader), sizeof space);
    (void)packet_receive(proxy, false, space, length, &rest);

    struct session_opening opening;
    struct tenant *tenant = NULL;
    if (!worker->draining && session_opening_decode(rest.bytes, &opening) &&
        find_tenant(worker, opening.ticket, &tenant))
        open_session(worker, tenant, &opening, proxy, first.descriptor);
    else
        worker_drain(worker, 0);
    tenant_release(tenant);
}

static bool take(struct child_process *own, struct control_message *message, struct error *error)
{
    (void)error;
    struct worker *worker = child_process_worker(own, 0);
    if (message->type == CONTROL_SESSION) {
        REQUIRE(!destination_parse(SCHEME_TCP, slice_of(message->text), &destination));
        watch_init(&opening_due, worker->loop, control_take_descriptor(message), WATCH_READ,
                   read_opening);
        watch_start(&opening_due);
    } else if (message->type == CONTROL_SESSION_CONNECTS) {
        connect_client_attach(&worker->connector, control_take_descriptor(message));
    } else if (message->type != CONTROL_SECRET) {
        type->take(current, message);
    } else if (current && message->descriptor >= 0) {
        type->on_secret(current, message);
    } else if (current) {
        exchange_refuse(&current->exchange, REFUSAL_SECRET_UNAVAILABLE, "%s could not be loaded",
                        secret_name(current).data);
    }
    return true;
}

int session_main(const struct session_type *own_type)
{
    static struct child_process_type process_type = {
        .take = take,
        .worker_size = sizeof(struct worker),
        .version_size = sizeof(struct policy_version),
        .context_size = sizeof(struct policy_context),
    };
    type = own_type;
    process_type.kind = type->kind;
    process_type.prepare = type->prepare;
    return child_process_main(&process, &process_type);
}
