#include "worker/connect_client.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/packet.h"
#include "lib/net/spare.h"

enum {
    /* Milliseconds past `timeouts.connect`. The connector's own timeout says more than ours. */
    GRACE = 1000,
    /* A request that has seen this many connectors die may be what kills them. */
    SEND_LIMIT = 3,
    ANSWERS_PER_TURN = 64,
};

struct pending_connect {
    struct link link;
    struct connect_client *client;
    uint32_t id;
    struct buffer message;
    unsigned sends;
    struct timer deadline;
    connect_callback *callback; /* null once `message` is a cancellation */
    void *context;
};

static struct pending_connect *pending_of(struct link *link)
{
    return CONTAINER_OF(link, struct pending_connect, link);
}

static void unlist(struct pending_connect *pending)
{
    if (pending->link.list == &pending->client->sent)
        table_remove(&pending->client->by_id, table_key(&pending->id));
    list_remove(&pending->link);
}

static void pending_free(struct pending_connect *pending)
{
    unlist(pending);
    timer_cancel(&pending->deadline);
    buffer_free(&pending->message);
    free(pending);
}

/* A channel that has ended shows as readable, and is dealt with there. */
static void send_unsent(struct connect_client *client)
{
    while (client->readable.started && client->unsent.first) {
        struct pending_connect *pending = pending_of(client->unsent.first);
        if (!packet_send(watch_descriptor(&client->writable), buffer_slice(&pending->message),
                         -1)) {
            watch_start(&client->writable);
            return;
        }
        if (!pending->callback) {
            pending_free(pending);
            continue;
        }
        list_append(&client->sent, list_shift(&client->unsent));
        table_put(&client->by_id, table_key(&pending->id), pending);
        pending->sends++;
    }
    watch_stop(&client->writable);
}

static void on_writable(struct watch *watch)
{
    send_unsent(CONTAINER_OF(watch, struct connect_client, writable));
}

static void take_answer(struct connect_client *client, struct packet *packet)
{
    uint32_t id = 0;
    struct connect_result result;
    bool is_valid = connect_answer_decode(packet->bytes, &id, &result);
    struct pending_connect *pending = is_valid ? table_get(&client->by_id, table_key(&id)) : NULL;
    if (!pending || result.refusal)
        descriptor_close(&packet->descriptor);
    if (!pending)
        return;

    result.descriptor = descriptor_unless_spare(packet->descriptor);
    if (!result.refusal && result.descriptor < 0) {
        result.refusal = REFUSAL_OVERLOADED;
        result.detail = SLICE("there is no socket left for the connection");
    }
    connect_callback *callback = pending->callback;
    void *context = pending->context;
    pending_free(pending);
    callback(context, &result);
}

static void on_readable(struct watch *watch)
{
    struct connect_client *client = CONTAINER_OF(watch, struct connect_client, readable);
    enum packet_result result = PACKET_RECEIVED;
    for (int count = 0; result == PACKET_RECEIVED && count < ANSWERS_PER_TURN; count++) {
        char space[CONNECT_ANSWER_LIMIT];
        struct packet packet;
        result = packet_receive(watch_descriptor(watch), false, space, sizeof space, &packet);
        if (result == PACKET_RECEIVED)
            take_answer(client, &packet);
        if (!client->sent.count)
            break;
    }
    if (result == PACKET_ENDED)
        connect_client_detach(client);
}

void connect_client_attach(struct connect_client *client, int channel)
{
    connect_client_detach(client);
    watch_init(&client->readable, client->loop, channel, WATCH_READ, on_readable);
    watch_init(&client->writable, client->loop, channel, WATCH_WRITE, on_writable);
    watch_start(&client->readable);
    send_unsent(client);
}

void connect_client_detach(struct connect_client *client)
{
    if (!client->readable.started)
        return;
    watch_stop(&client->writable);
    watch_close(&client->readable);
    table_free(&client->by_id);
    while (client->sent.first)
        list_append(&client->unsent, list_shift(&client->sent));
    LIST_EACH (link, &client->unsent) {
        struct pending_connect *pending = pending_of(link);
        if (!pending->callback) {
            pending_free(pending);
        } else if (client->is_final || pending->sends == SEND_LIMIT) {
            list_remove(link);
            timer_set(&pending->deadline, 0);
        }
    }
}

static void on_deadline(struct timer *timer)
{
    struct pending_connect *pending = CONTAINER_OF(timer, struct pending_connect, deadline);
    struct connect_result result = {.descriptor = -1,
                                    .refusal = REFUSAL_CONNECT_FAILED,
                                    .detail = SLICE("keyhole's connector did not answer")};
    connect_callback *callback = pending->callback;
    void *context = pending->context;
    connect_cancel(pending);
    callback(context, &result);
}

struct pending_connect *connect_start(struct connect_client *client, const struct policy *policy,
                                      struct connect_request request, connect_callback *callback,
                                      void *context)
{
    struct pending_connect *pending = allocate(sizeof *pending);
    pending->client = client;
    pending->callback = callback;
    pending->context = context;
    pending->id = request.id = ++client->last_id;
    request.policy = policy->name;
    connect_request_encode(&request, &pending->message);
    timer_init(&pending->deadline, client->loop, on_deadline);
    timer_set(&pending->deadline, (uint64_t)policy->timeouts.connect + GRACE);
    list_append(&client->unsent, &pending->link);
    send_unsent(client);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): only a cancellation is freed once it is sent. */
    return pending;
}

/* The connector is told, or clients that hang up could leave it with any number of attempts. */
void connect_cancel(struct pending_connect *pending)
{
    if (!pending)
        return;
    struct connect_client *client = pending->client;
    if (pending->link.list != &client->sent) {
        pending_free(pending);
        return;
    }
    unlist(pending);
    timer_cancel(&pending->deadline);
    pending->callback = NULL;
    buffer_clear(&pending->message);
    connect_request_encode(&(struct connect_request){CONNECT_CANCEL, .id = pending->id},
                           &pending->message);
    list_append(&client->unsent, &pending->link);
    send_unsent(client);
}
