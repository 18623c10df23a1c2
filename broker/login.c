#include "broker/login.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/broker.h"
#include "lib/base/file.h"
#include "policy/upstream_proxy.h"
#include "worker/delegate.h"

struct order {
    struct desk *desk;
    struct dial *dial; /* null while the slot is free */
};

/* Serves one channel. */
struct desk {
    struct link link;
    struct policy_context *policy_context;
    struct watch channel;
    bool is_for_token;
    bool was_used;
    struct order orders[DELEGATE_SLOTS];
};

static struct login *login_of(struct policy_context *policy_context)
{
    return &CONTAINER_OF(policy_context, struct broker_policy_context, policy_context)->login;
}

static void hand_out(struct secret_cache_wait *fresh)
{
    struct login *login = CONTAINER_OF(fresh, struct login, fresh);
    const struct secret_cache *secret_cache = secret_cache_of(login->policy_context);
    size_t index = login->policy_context->policy->upstream_proxy->login_index;
    bool is_usable = secret_cache->keyring && secret_cache->keyring->values[0][index].length &&
                     !secret_cache_find_failed(secret_cache, (secret_set)1 << index);
    LIST_EACH (link, &login->keeper.waits) {
        struct login_wait *wait = CONTAINER_OF(link, struct login_wait, link);
        if (is_usable)
            login_wait_resume(wait, secret_cache->keyring->values[0][index]);
        else
            login_wait_settle(wait, -1, REFUSAL_SECRET_UNAVAILABLE,
                              "the source of upstream.proxy_login is failing");
    }
}

static void attend(struct login_keeper *keeper)
{
    struct login *login = CONTAINER_OF(keeper, struct login, keeper);
    if (login->fresh.link.list)
        return;
    struct secret_cache *secret_cache = secret_cache_of(login->policy_context);
    secret_set coming = secret_cache_refresh(
        secret_cache, (secret_set)1 << login->policy_context->policy->upstream_proxy->login_index);
    if (coming)
        secret_cache_await(secret_cache, coming, &login->fresh);
    else
        hand_out(&login->fresh);
}

void login_init(struct policy_context *policy_context)
{
    struct login *login = login_of(policy_context);
    *login = (struct login){
        .keeper.attend = attend, .policy_context = policy_context, .fresh.ready = hand_out};
    dialer_set_keeper(upstream_dialer(policy_context->upstream), &login->keeper);
}

static void desk_free(struct desk *desk)
{
    for (size_t slot = 0; slot < DELEGATE_SLOTS; slot++)
        dial_cancel(desk->orders[slot].dial);
    watch_stop(&desk->channel);
    close(watch_descriptor(&desk->channel));
    list_remove(&desk->link);
    free(desk);
}

/* A new proxy gets new channels. A token helper just fails. */
static void desk_abandon(struct desk *desk, const char *breach)
{
    if (!desk->is_for_token)
        control_tell(CONTROL_BREACH, 0, breach);
    desk_free(desk);
}

/* May free the desk. */
static void answer(struct desk *desk, uint32_t slot, const struct dial_result *result)
{
    int channel = watch_descriptor(&desk->channel);
    if (control_send(channel, CONTROL_DIALLED, delegate_answer_number(slot, result->refusal),
                     result->detail, result->descriptor))
        return;
    if (control_send(channel, CONTROL_DIALLED, delegate_answer_number(slot, REFUSAL_OVERLOADED),
                     "the connection could not be handed over", -1))
        return;
    if (errno == EPIPE || errno == ECONNRESET)
        desk_free(desk);
    else
        desk_abandon(desk, "connections are asked for and not collected");
}

static void on_dialled(void *context, const struct dial_result *result)
{
    struct order *order = context;
    int descriptor = result->descriptor;
    order->dial = NULL;
    answer(order->desk, (uint32_t)(order - order->desk->orders), result);
    descriptor_close(&descriptor);
}

static bool may_reach(const struct desk *desk, const struct destination *destination)
{
    const struct policy *policy = desk->policy_context->policy;
    if (!upstream_proxy_carries(policy->upstream_proxy, destination))
        return false;
    if (desk->is_for_token)
        return !desk->was_used;
    const struct policy_context *in_force =
        policy_context_named(desk->policy_context->worker, policy->name);
    return upstream_proxy_may_log_in(policy, destination) && in_force &&
           upstream_proxy_may_log_in(in_force->policy, destination);
}

static void take_order(struct desk *desk, const struct control_message *message)
{
    static const struct dial_result refused = {
        .descriptor = -1,
        .refusal = REFUSAL_NOT_ALLOWED,
        .detail = "the login of upstream.proxy is not for this destination",
    };
    struct destination destination;
    uint32_t slot = message->number;
    if (message->type != CONTROL_DIAL || slot >= DELEGATE_SLOTS || desk->orders[slot].dial ||
        destination_parse(SCHEME_HTTPS, slice_of(message->text), &destination) != REFUSAL_NONE) {
        desk_abandon(desk, "a request for a connection is malformed");
    } else if (!may_reach(desk, &destination)) {
        answer(desk, slot, &refused);
    } else {
        struct order *order = &desk->orders[slot];
        desk->was_used = true;
        order->desk = desk;
        order->dial = dial_start(upstream_dialer(desk->policy_context->upstream), &destination,
                                 on_dialled, order);
    }
}

static void on_channel(struct watch *watch)
{
    struct desk *desk = CONTAINER_OF(watch, struct desk, channel);
    struct control_message message;
    enum control_result result = control_receive(watch_descriptor(watch), false, &message);
    descriptor_close(&message.descriptor);
    if (result == CONTROL_RECEIVED)
        take_order(desk, &message);
    else if (result == CONTROL_ENDED)
        desk_free(desk);
}

static void desk_open(struct policy_context *policy_context, int channel, bool is_for_token)
{
    struct desk *desk = allocate(sizeof *desk);
    desk->policy_context = policy_context;
    desk->is_for_token = is_for_token;
    list_append(&login_of(policy_context)->desks, &desk->link);
    watch_init(&desk->channel, policy_context->worker->loop, channel, WATCH_READ, on_channel);
    watch_start(&desk->channel);
}

void login_serve_proxy(struct policy_context *policy_context, int channel)
{
    desk_open(policy_context, channel, false);
}

void login_serve_token_helper(struct policy_context *policy_context, int channel)
{
    desk_open(policy_context, channel, true);
}

void login_stop_serving(struct policy_context *policy_context)
{
    LIST_EACH (link, &login_of(policy_context)->desks)
        desk_free(CONTAINER_OF(link, struct desk, link));
}
