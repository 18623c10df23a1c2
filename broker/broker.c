#include "broker/broker.h"

#include "broker/exchange.h"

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
    case CONTROL_SECRET:
        REQUIRE(role->policy && message->number < role->policy->secret_count);
        if (!broker->vault)
            broker->vault = vault_new(role->policy->secret_count, error);
        if (!broker->vault)
            return false;
        const struct secret *secret = &role->policy->secrets[message->number];
        return vault_load(broker->vault, message->number, message->descriptor, error) ||
               error_wrap(error, "secret %.*s: %s", SLICE_PRINT(secret->name), secret->file);
    default:
        fatal("unexpected message %u for the broker", message->type);
    }
}

static bool prepare(struct role *role, struct error *error)
{
    struct broker *broker = CONTAINER_OF(role, struct broker, role);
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
        .worker_size = sizeof(struct broker_worker),
        .accept = broker_exchange_accept,
        .certificate = on_mint,
    };
    (void)argc;
    (void)argv;
    static struct broker broker = {.authority_files = {-1, -1}};
    int status = role_main(&broker.role, &type);
    vault_free(broker.vault);
    authority_free(broker.authority);
    return status;
}
