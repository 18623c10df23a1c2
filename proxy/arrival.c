#include "proxy/arrival.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/net/outer_tls.h"
#include "proxy/balancer_header.h"
#include "proxy/client.h"

#define CLEARTEXT_REPLY                                                                            \
    "HTTP/1.1 400 This proxy speaks only TLS, so its URL starts with https://\r\n"                 \
    "Content-Length: 0\r\nConnection: close\r\n\r\n"

enum state {
    STATE_HEADER,
    STATE_FIRST_BYTE,
    STATE_HANDSHAKE,
    STATE_ADMITTED,
    STATE_CLOSED,
};

enum {
    DRAIN_TIMEOUT = 1000, /* milliseconds */
};

struct arrival {
    struct link link;
    struct worker *worker;
    int descriptor;
    struct address client; /* the peer, until a balancer names another */
    bool is_wrong_user;
    enum state state;
    struct buffer header;
    SSL_CTX *tls; /* a reference, or null */
    SSL *outer_tls;
    struct lease *unauthenticated; /* of its connection slot, while it waits; or null */
    struct watch readable;
    struct watch writable;
    struct timer deadline;
};

static bool is_welcome(const struct arrival *arrival)
{
    const struct ranges *clients = &proxy_of(arrival->worker)->admission.clients;
    return clients->count == 0 || arrival->client.family == ADDRESS_NONE ||
           ranges_contain(clients, &arrival->client);
}

/* Strangers can provoke these, so they must not be able to fill the disk. */
static enum state refuse(struct arrival *arrival, enum refusal refusal)
{
    struct worker *worker = arrival->worker;
    bool is_listed =
        record_budget_take(&proxy_worker_of(worker)->refused_arrivals,
                           &(struct endpoint){.address = arrival->client}, clock_now());
    char client[ADDRESS_TEXT_SIZE];
    worker_record(worker, &(struct audit_record){
                              .time = audit_clock(),
                              .id = worker->next_id++,
                              .sandbox = slice_of(worker->process->sandbox),
                              .is_unlisted = !is_listed,
                              .refusal = refusal,
                              .client = address_format(&arrival->client, client),
                          });
    return STATE_CLOSED;
}

static bool must_wait(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static enum state judge_client(struct arrival *arrival)
{
    if (!is_welcome(arrival))
        return refuse(arrival, REFUSAL_CLIENT_NOT_ALLOWED);
    return arrival->tls ? STATE_FIRST_BYTE : STATE_ADMITTED;
}

static enum state take_header(struct arrival *arrival, const struct address *client)
{
    /* The balancer speaks for itself. If it says no more, that was a health check. */
    if (client->family == ADDRESS_NONE || address_equal(client, &arrival->client))
        return STATE_FIRST_BYTE;
    arrival->client = *client;
    return judge_client(arrival);
}

/* Looks before it reads, so that what follows the header stays in the socket. */
static enum state run_header(struct arrival *arrival)
{
    char bytes[BALANCER_HEADER_LIMIT];
    size_t known = buffer_length(&arrival->header);
    ssize_t count = recv(arrival->descriptor, bytes, sizeof bytes - known, MSG_PEEK);
    if (must_wait(count))
        return STATE_HEADER;
    if (count <= 0)
        return known ? refuse(arrival, REFUSAL_MALFORMED) : STATE_CLOSED;
    buffer_append(&arrival->header, slice_bytes(bytes, (size_t)count));

    struct balancer_header header;
    enum balancer_result result = balancer_header_parse(buffer_slice(&arrival->header), &header);
    if (result == BALANCER_MALFORMED)
        return refuse(arrival, REFUSAL_MALFORMED);
    size_t wanted = result == BALANCER_COMPLETE ? header.length - known : (size_t)count;
    if (recv(arrival->descriptor, bytes, wanted, 0) != (ssize_t)wanted)
        return STATE_CLOSED;
    return result == BALANCER_COMPLETE ? take_header(arrival, &header.client) : STATE_HEADER;
}

/* What has come is thrown away, since to close with unread input could cost the client the reply.
 */
static enum state refuse_cleartext(struct arrival *arrival)
{
    struct slice reply = SLICE(CLEARTEXT_REPLY);
    char request[OUTER_TLS_RECORD_SIZE];
    if (recv(arrival->descriptor, request, sizeof request, 0) > 0)
        (void)send(arrival->descriptor, reply.data, reply.length, MSG_NOSIGNAL);
    explicit_bzero(request, sizeof request);
    return refuse(arrival, REFUSAL_MALFORMED);
}

static enum state run_first_byte(struct arrival *arrival)
{
    char byte = 0;
    ssize_t count = recv(arrival->descriptor, &byte, 1, MSG_PEEK);
    if (count <= 0)
        return must_wait(count) ? STATE_FIRST_BYTE : STATE_CLOSED;
    enum state next = judge_client(arrival);
    if (next != STATE_FIRST_BYTE)
        return next;
    if (byte != SSL3_RT_HANDSHAKE)
        return refuse_cleartext(arrival);
    arrival->outer_tls = outer_tls_new(arrival->tls, arrival->descriptor);
    return STATE_HANDSHAKE;
}

static enum state run_handshake(struct arrival *arrival)
{
    enum outer_tls_handshake result = outer_tls_shake_hands(arrival->outer_tls);
    if (result == OUTER_TLS_READY)
        return STATE_ADMITTED;
    if (result == OUTER_TLS_DISTRUSTED)
        return refuse(arrival, REFUSAL_CA_UNTRUSTED);
    if (result == OUTER_TLS_FAILED)
        return refuse(arrival, REFUSAL_MALFORMED);
    bool reads = result == OUTER_TLS_WANTS_READ;
    watch_stop(reads ? &arrival->writable : &arrival->readable);
    watch_start(reads ? &arrival->readable : &arrival->writable);
    return STATE_HANDSHAKE;
}

static void conclude(struct arrival *arrival)
{
    if (arrival->state == STATE_ADMITTED) {
        client_accept_explicit(arrival->worker, arrival->descriptor, arrival->outer_tls,
                               &arrival->client);
    } else {
        SSL_free(arrival->outer_tls);
        descriptor_close(&arrival->descriptor);
    }
    SSL_CTX_free(arrival->tls);
    buffer_free(&arrival->header);
    free(arrival);
}

static void stop_waiting(struct arrival *arrival)
{
    watch_stop(&arrival->readable);
    watch_stop(&arrival->writable);
    timer_cancel(&arrival->deadline);
    list_remove(&arrival->link);
    arrival->worker->client_count--;
    if (arrival->unauthenticated)
        arrival->unauthenticated->end(arrival->unauthenticated);
    conclude(arrival);
}

static void advance(struct arrival *arrival)
{
    static enum state (*const run[])(struct arrival *) = {
        [STATE_HEADER] = run_header,
        [STATE_FIRST_BYTE] = run_first_byte,
        [STATE_HANDSHAKE] = run_handshake,
    };
    while (arrival->state < STATE_ADMITTED) {
        enum state next = run[arrival->state](arrival);
        if (next == arrival->state)
            return;
        arrival->state = next;
    }
    stop_waiting(arrival);
}

static void on_readable(struct watch *watch)
{
    advance(CONTAINER_OF(watch, struct arrival, readable));
}

static void on_writable(struct watch *watch)
{
    advance(CONTAINER_OF(watch, struct arrival, writable));
}

static void on_deadline(struct timer *timer)
{
    struct arrival *arrival = CONTAINER_OF(timer, struct arrival, deadline);
    bool has_begun = arrival->state == STATE_HANDSHAKE ||
                     (arrival->state == STATE_HEADER && buffer_length(&arrival->header));
    arrival->state = has_begun ? refuse(arrival, REFUSAL_TIMEOUT) : STATE_CLOSED;
    stop_waiting(arrival);
}

static void start_waiting(struct arrival *arrival)
{
    struct worker *worker = arrival->worker;
    worker->client_count++;
    connection_slot_open(worker, &arrival->unauthenticated, arrival->descriptor);
    list_append(&proxy_worker_of(worker)->arrivals, &arrival->link);
    watch_init(&arrival->readable, worker->loop, arrival->descriptor, WATCH_READ, on_readable);
    watch_init(&arrival->writable, worker->loop, arrival->descriptor, WATCH_WRITE, on_writable);
    watch_start(&arrival->readable);
    timer_init(&arrival->deadline, worker->loop, on_deadline);
    timer_set(&arrival->deadline, worker->policy_context->policy->timeouts.head);
}

static enum state choose_first_state(struct arrival *arrival)
{
    if (arrival->is_wrong_user)
        return refuse(arrival, REFUSAL_CLIENT_NOT_ALLOWED);
    if (ranges_contain(&proxy_of(arrival->worker)->admission.balancers, &arrival->client))
        return STATE_HEADER;
    return judge_client(arrival);
}

static void begin(struct worker *worker, const void *message)
{
    struct arrival *arrival = *(struct arrival *const *)message;
    connection_stats_note_arrival(&worker->stats);
    arrival->state = choose_first_state(arrival);
    if (arrival->state < STATE_ADMITTED && !connection_slot_make_room(worker))
        arrival->state = refuse(arrival, REFUSAL_OVERLOADED);
    if (arrival->state < STATE_ADMITTED)
        start_waiting(arrival);
    else
        conclude(arrival);
}

void arrival_give(struct worker *worker, int descriptor, const struct address *peer,
                  bool is_wrong_user)
{
    struct arrival *arrival = allocate(sizeof *arrival);
    arrival->worker = worker;
    arrival->descriptor = descriptor;
    arrival->client = *peer;
    arrival->is_wrong_user = is_wrong_user;
    if (peer->family != ADDRESS_NONE)
        arrival->tls = proxy_of(worker)->port_tls;
    REQUIRE(!arrival->tls || SSL_CTX_up_ref(arrival->tls));
    worker_post(worker, begin, &arrival, sizeof(struct arrival *));
}

void arrivals_drain(struct worker *worker)
{
    LIST_EACH (link, &proxy_worker_of(worker)->arrivals)
        timer_set(&CONTAINER_OF(link, struct arrival, link)->deadline, DRAIN_TIMEOUT);
}
