#include "connector/server.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "policy/session_target.h"
#include "policy/upstream_proxy.h"

enum {
    REQUEST_LIMIT = 65536, /* open on one channel; no worker has as many exchanges */
    REQUESTS_PER_TURN = 64,
};

struct client {
    struct link link;
    struct connect_server *server;
    struct watch readable;
    struct watch writable;
    struct table by_id;
    struct list dialling;
    struct list answered; /* while the channel is full */

    enum child_kind kind;              /* or, for a token helper: */
    struct connector_policy *token;    /* its policy, which may still be staged */
    struct destination token_endpoint; /* the first that it asked for */
    char *session_policy;              /* null unless it is a session, which gets only: */
    struct destination session_destination;
    struct address session_address; /* that answered first, which a cancellation must reach too */
};

struct request_in_progress {
    struct link link;
    struct client *client;
    uint32_t id;
    struct connector_policy *policy; /* or null */
    struct dial *dial;
    struct buffer answer;
    int descriptor;
};

static struct request_in_progress *request_of(struct link *link)
{
    return CONTAINER_OF(link, struct request_in_progress, link);
}

static void request_free(struct request_in_progress *request)
{
    dial_cancel(request->dial);
    connector_policy_release(request->policy);
    table_remove(&request->client->by_id, table_key(&request->id));
    list_remove(&request->link);
    buffer_free(&request->answer);
    descriptor_close(&request->descriptor);
    free(request);
}

static void client_free(struct client *client)
{
    LIST_EACH (link, &client->dialling)
        request_free(request_of(link));
    LIST_EACH (link, &client->answered)
        request_free(request_of(link));
    table_free(&client->by_id);
    connector_policy_release(client->token);
    watch_stop(&client->writable);
    watch_close(&client->readable);
    list_remove(&client->link);
    client->server->session_count -= client->session_policy != NULL;
    free(client->session_policy);
    free(client);
}

static void set_answer(struct request_in_progress *request, const struct connect_result *result)
{
    descriptor_close(&request->descriptor);
    request->descriptor = result->descriptor;
    buffer_clear(&request->answer);
    connect_answer_encode(request->id, result, &request->answer);
}

static struct connect_result refusal_result(enum refusal refusal, const char *detail)
{
    return (struct connect_result){-1, .refusal = refusal, .detail = slice_of(detail)};
}

/* A channel that has ended shows as readable, and is dealt with there. */
static void send_answers(struct watch *writable)
{
    struct client *client = CONTAINER_OF(writable, struct client, writable);
    while (client->answered.first) {
        struct request_in_progress *request = request_of(client->answered.first);
        if (packet_send(watch_descriptor(writable), buffer_slice(&request->answer),
                        request->descriptor)) {
            request_free(request);
        } else if (errno == ETOOMANYREFS) {
            struct connect_result result =
                refusal_result(REFUSAL_OVERLOADED, "the connection could not be handed over");
            set_answer(request, &result);
        } else {
            watch_start(writable);
            return;
        }
    }
    watch_stop(writable);
}

static void answer(void *context, const struct connect_result *result)
{
    struct request_in_progress *request = context;
    request->dial = NULL;
    if (request->client->session_policy && result->descriptor >= 0)
        request->client->session_address = result->address;
    set_answer(request, result);
    list_remove(&request->link);
    list_append(&request->client->answered, &request->link);
    send_answers(&request->client->writable);
}

/* Null if it may have this connection; otherwise a fixed clause. */
static const char *judge(struct client *client, const struct policy *policy,
                         const struct destination *destination)
{
    if (client->token) {
        if (!client->token_endpoint.host_length)
            client->token_endpoint = *destination;
        bool is_same = destination_equal(&client->token_endpoint, destination);
        return is_same && destination->scheme == SCHEME_HTTPS ? NULL
                                                              : "it is a second token endpoint";
    }
    enum reach reach = policy_reach(policy, destination);
    const struct session_target *target = session_target_at(policy->targets, destination);
    if (client->session_policy) {
        bool is_own = target && reach != REACH_NONE && destination->scheme == SCHEME_TCP &&
                      slice_is(policy->name, client->session_policy) &&
                      target == session_target_at(policy->targets, &client->session_destination);
        return is_own ? NULL : "the policy in force permits no such connection";
    }
    if (target)
        return "keyhole logs in there itself, and passes nothing else";
    if (reach == REACH_NONE &&
        approved_hosts_have(&client->server->approved, policy->name, destination))
        reach = policy_reach_approved(policy, destination);
    if (reach == REACH_NONE)
        return "the policy in force permits no such connection";
    /* Only a reload can make an honest worker ask for the other process's host. */
    bool is_own = (reach == REACH_BROKER) == (client->kind == CHILD_BROKER);
    return is_own ? NULL : "its policy has changed; send it again";
}

static void open_request(struct client *client, struct connect_request *wanted)
{
    struct request_in_progress *request = allocate(sizeof *request);
    *request = (struct request_in_progress){.client = client, .id = wanted->id, .descriptor = -1};
    table_put(&client->by_id, table_key(&request->id), request);
    list_append(&client->dialling, &request->link);

    struct connector_policy *policy =
        client->token ? client->token
                      : table_get(&client->server->policies->in_force, wanted->policy);
    const char *objection = policy ? judge(client, policy->policy, &wanted->destination)
                                   : "its policy has been removed";
    if (objection) {
        struct connect_result result = refusal_result(REFUSAL_NOT_ALLOWED, objection);
        answer(request, &result);
        return;
    }
    if (!upstream_proxy_forwards_request(policy->policy, &wanted->destination, wanted->method))
        wanted->method = (struct slice){0};
    request->policy = connector_policy_hold(policy);
    struct dial_plan plan = {client->server->network,
                             policy->policy,
                             &policy->login,
                             .is_for_token = client->token != NULL,
                             .is_for_broker =
                                 client->kind == CHILD_BROKER || client->session_policy,
                             answer,
                             request,
                             client->session_address};
    request->dial = dial_start(&plan, wanted);
}

/* False for a breach of the channel's rules. */
static bool take_request(struct client *client, struct slice bytes)
{
    struct connect_request wanted;
    if (!connect_request_decode(bytes, &wanted))
        return false;
    struct request_in_progress *known = table_get(&client->by_id, table_key(&wanted.id));
    if (wanted.type == CONNECT_CANCEL) {
        if (known)
            request_free(known);
        return true;
    }
    size_t limit = client->session_policy ? 1 : REQUEST_LIMIT;
    if (known || client->dialling.count + client->answered.count == limit)
        return false;
    open_request(client, &wanted);
    return true;
}

static void on_readable(struct watch *watch)
{
    static char space[CONNECT_REQUEST_LIMIT];
    struct client *client = CONTAINER_OF(watch, struct client, readable);
    enum packet_result result = PACKET_RECEIVED;
    for (int count = 0; result == PACKET_RECEIVED && count < REQUESTS_PER_TURN; count++) {
        struct packet packet;
        result = packet_receive(watch_descriptor(watch), false, space, sizeof space, &packet);
        descriptor_close(&packet.descriptor);
        if (result != PACKET_RECEIVED || take_request(client, packet.bytes))
            continue;
        /* A new process gets new channels. A token helper or a session just fails. */
        if (!client->token && !client->session_policy)
            control_tell(CONTROL_BREACH, client->kind, "a malformed request for a connection");
        result = PACKET_ENDED;
    }
    if (result == PACKET_ENDED)
        client_free(client);
}

static struct client *client_new(struct connect_server *server, int channel)
{
    struct client *client = allocate(sizeof *client);
    client->server = server;
    list_append(&server->clients, &client->link);
    watch_init(&client->readable, server->network->loop, channel, WATCH_READ, on_readable);
    watch_init(&client->writable, server->network->loop, channel, WATCH_WRITE, send_answers);
    watch_start(&client->readable);
    resolver_share(server->network->resolver, server->clients.count - server->session_count);
    return client;
}

void connect_server_add_worker(struct connect_server *server, enum child_kind kind, int channel)
{
    client_new(server, channel)->kind = kind;
}

void connect_server_add_token_helper(struct connect_server *server, struct connector_policy *policy,
                                     int channel)
{
    client_new(server, channel)->token = connector_policy_hold(policy);
}

void connect_server_add_session(struct connect_server *server, const char *text, int channel)
{
    server->session_count++;
    struct client *client = client_new(server, channel);
    struct slice authority;
    struct slice policy;
    REQUIRE(slice_cut(slice_of(text), ' ', &authority, &policy) &&
            !destination_parse(SCHEME_TCP, authority, &client->session_destination));
    client->session_policy = format_string("%.*s", SLICE_PRINT(policy));
}
