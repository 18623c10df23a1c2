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
    struct realm *realm;
    struct watch channel;
    bool is_for_token;
    bool was_used;
    struct order orders[DELEGATE_SLOTS];
};

static struct login *login_of(struct realm *realm)
{
    return &CONTAINER_OF(realm, struct broker_realm, realm)->login;
}

static void hand_out(struct supply_wait *fresh)
{
    struct login *login = CONTAINER_OF(fresh, struct login, fresh);
    const struct supply *supply = supply_of(login->realm);
    size_t index = login->realm->policy->chain->login_index;
    bool is_usable = supply->keyring && supply->keyring->values[0][index].length &&
                     !supply_find_failed(supply, (secret_set)1 << index);
    LIST_EACH (link, &login->keeper.waits) {
        struct login_wait *wait = CONTAINER_OF(link, struct login_wait, link);
        if (is_usable)
            login_wait_supply(wait, supply->keyring->values[0][index]);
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
    struct supply *supply = supply_of(login->realm);
    secret_set coming =
        supply_refresh(supply, (secret_set)1 << login->realm->policy->chain->login_index);
    if (coming)
        supply_await(supply, coming, &login->fresh);
    else
        hand_out(&login->fresh);
}

void login_init(struct realm *realm)
{
    struct login *login = login_of(realm);
    *login = (struct login){.keeper.attend = attend, .realm = realm, .fresh.ready = hand_out};
    dialer_set_keeper(upstream_dialer(realm->upstream), &login->keeper);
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
    const struct policy *policy = desk->realm->policy;
    if (!chain_carries(policy->chain, destination))
        return false;
    if (desk->is_for_token)
        return !desk->was_used;
    const struct realm *in_force = realm_named(desk->realm->worker, policy->name);
    return chain_may_log_in(policy, destination) && in_force &&
           chain_may_log_in(in_force->policy, destination);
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
        order->dial =
            dial_start(upstream_dialer(desk->realm->upstream), &destination, on_dialled, order);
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

static void desk_open(struct realm *realm, int channel, bool is_for_token)
{
    struct desk *desk = allocate(sizeof *desk);
    desk->realm = realm;
    desk->is_for_token = is_for_token;
    list_append(&login_of(realm)->desks, &desk->link);
    watch_init(&desk->channel, realm->worker->loop, channel, WATCH_READ, on_channel);
    watch_start(&desk->channel);
}

void login_serve_proxy(struct realm *realm, int channel)
{
    desk_open(realm, channel, false);
}

void login_serve_token_helper(struct realm *realm, int channel)
{
    desk_open(realm, channel, true);
}

void login_stop_serving(struct realm *realm)
{
    LIST_EACH (link, &login_of(realm)->desks)
        desk_free(CONTAINER_OF(link, struct desk, link));
}
