/* Gives `upstream.proxy_login` to the connector, and no other secret. See ipc/connect.h. */
#include "broker/broker.h"
#include "ipc/connect.h"
#include "lib/base/file.h"
#include "policy/upstream_proxy.h"

static size_t login_index(const struct broker_policy_context *own)
{
    return own->policy_context.policy->upstream_proxy->login_index;
}

static void answer(struct secret_cache_wait *fresh)
{
    struct broker_policy_context *own =
        CONTAINER_OF(fresh, struct broker_policy_context, login.fresh);
    const struct keyring *keyring = own->secret_cache.keyring;
    size_t index = login_index(own);
    bool is_usable = keyring && keyring->values[0][index].length &&
                     !secret_cache_find_failed(&own->secret_cache, (secret_set)1 << index);
    struct buffer message = {0};
    buffer_put_u8(&message, is_usable ? LOGIN_FOLLOWS : LOGIN_UNAVAILABLE);
    if (is_usable)
        buffer_append(&message, keyring->values[0][index]);
    if (!packet_send(watch_descriptor(&own->login.channel), buffer_slice(&message), -1))
        login_server_detach(&own->login);
    buffer_free(&message);
}

static void on_request(struct watch *channel)
{
    struct broker_policy_context *own =
        CONTAINER_OF(channel, struct broker_policy_context, login.channel);
    char byte = 0;
    struct packet packet;
    enum packet_result result = packet_receive(watch_descriptor(channel), false, &byte, 1, &packet);
    descriptor_close(&packet.descriptor);
    if (result == PACKET_ENDED)
        login_server_detach(&own->login);
    if (result != PACKET_RECEIVED || own->login.fresh.link.list)
        return;
    secret_set coming = secret_cache_refresh(&own->secret_cache, (secret_set)1 << login_index(own));
    if (coming)
        secret_cache_await(&own->secret_cache, coming, &own->login.fresh);
    else
        answer(&own->login.fresh);
}

void login_server_attach(struct policy_context *context, int channel)
{
    REQUIRE(upstream_proxy_has_login(context->policy->upstream_proxy));
    struct login_server *server =
        &CONTAINER_OF(context, struct broker_policy_context, policy_context)->login;
    login_server_detach(server);
    server->fresh.ready = answer;
    watch_init(&server->channel, context->worker->loop, channel, WATCH_READ, on_request);
    watch_start(&server->channel);
}

void login_server_detach(struct login_server *server)
{
    list_remove(&server->fresh.link);
    watch_close(&server->channel);
}
