#include "broker/broker.h"

#include "broker/exchange.h"
#include "lib/base/locked.h"

/* The store's own key is not kept, so its other entries stay closed to this process. */
static bool derive_entry_keys(struct broker *broker, int store_key, struct error *error)
{
    const struct policy *policy = broker->role.policy;
    broker->entry_keys = locked_allocate(policy->secret_count * STORE_KEY_SIZE, error);
    bool ok = broker->entry_keys != NULL;
    for (size_t i = 0; ok && i < policy->secret_count; i++) {
        if (secret_is_read_from_store(&policy->secrets[i]))
            ok = store_derive_entry_key(store_key, policy->secrets[i].store_name,
                                        broker->entry_keys[i], error);
    }
    return ok;
}

static bool configure(struct role *role, struct control_message *message, struct error *error)
{
    struct broker *broker = CONTAINER_OF(role, struct broker, role);
    switch (message->type) {
    case CONTROL_AUTHORITY_KEY:
        broker->authority_files.key = message->descriptor;
        message->descriptor = -1;
        return true;
    case CONTROL_AUTHORITY_CERTIFICATE:
        broker->authority_files.certificate = message->descriptor;
        message->descriptor = -1;
        return true;
    case CONTROL_STORE_KEY:
        return derive_entry_keys(broker, message->descriptor, error);
    default:
        fatal("unexpected message %u for the broker", message->type);
    }
}

static bool prepare(struct role *role, struct error *error)
{
    struct broker *broker = CONTAINER_OF(role, struct broker, role);
    for (size_t i = 0; i < role->worker_count; i++)
        login_init(role->workers[i]);
    broker->authority = authority_load(&broker->authority_files, error);
    authority_files_close(&broker->authority_files);
    return broker->authority != NULL;
}

static bool on_mint(void *context, const struct frame *request)
{
    struct broker_worker *worker = context;
    const struct broker *broker = broker_of(&worker->worker);
    struct buffer leaf = {0};
    bool ok = mint_leaf(broker->authority, broker->role.policy, &worker->budgets, request->name,
                        request->bytes, &leaf);
    if (ok)
        wire_send(worker->worker.wire,
                  &(struct frame){FRAME_LEAF, .name = request->name, .bytes = buffer_slice(&leaf)});
    buffer_free(&leaf);
    return ok;
}

int broker_main(int argc, char **argv)
{
    static const struct role_type type = {
        .process_name = "keyhole-broker",
        .confinement = CONFINE_BROKER,
        .configure = configure,
        .prepare = prepare,
        .take_secret = supply_receive,
        .worker_size = sizeof(struct broker_worker),
        .accept = broker_exchange_accept,
        .certificate = on_mint,
        .attach_channel = login_serve_proxy,
        .attach_token_channel = login_serve_token_helper,
        .drain = login_stop_serving,
    };
    (void)argc;
    (void)argv;
    static struct broker broker = {.authority_files = {-1, -1}};
    int status = role_main(&broker.role, &type);
    for (size_t i = 0; i < broker.role.worker_count; i++)
        keyring_release(supply_of(broker.role.workers[i])->keyring);
    locked_free(broker.entry_keys);
    authority_free(broker.authority);
    return status;
}
