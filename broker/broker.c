#include "broker/broker.h"

#include "broker/capture/export.h"
#include "broker/exchange.h"

/* The policy that a message is about may have been released in the meantime. */
static bool take(struct child_process *process, struct control_message *message,
                 struct error *error)
{
    (void)error;
    if (message->type == CONTROL_LOGIN_OUTPUT) {
        export_attach(control_take_descriptor(message));
        return true;
    }
    struct policy_version *version = policy_version_find(process, message->generation);
    struct policy_context *context = policy_context_find(process->workers[0], message->generation);
    switch (message->type) {
    case CONTROL_SECRET:
    case CONTROL_SECRET_UNCHANGED:
        if (version)
            secret_cache_receive(version, message);
        break;
    default:
        REQUIRE(message->type == CONTROL_PROXY_LOGIN);
        if (context)
            login_server_attach(context, control_take_descriptor(message));
    }
    return true;
}

static void close_version(struct policy_version *version)
{
    keyring_release(broker_version_of(version)->keyring);
}

static void release_version(struct policy_version *version)
{
    close_version(version);
    control_tell_about(version->generation, CONTROL_RELEASED, 0, NULL);
}

static void open_context(struct policy_context *policy_context)
{
    secret_cache_of(policy_context)->generation = policy_context->version->generation;
}

static void close_context(struct policy_context *policy_context)
{
    login_server_detach(
        &CONTAINER_OF(policy_context, struct broker_policy_context, policy_context)->login);
    keyring_release(secret_cache_of(policy_context)->keyring);
}

int broker_main(void)
{
    static const struct child_process_type type = {
        .kind = CHILD_BROKER,
        .take = take,
        .close_version = release_version,
        .worker_size = sizeof(struct worker),
        .version_size = sizeof(struct broker_version),
        .context_size = sizeof(struct broker_policy_context),
        .open_context = open_context,
        .close_context = close_context,
        .accept = broker_exchange_accept,
    };
    static struct child_process broker;
    int status = child_process_main(&broker, &type);
    for (size_t i = 0; i < broker.worker_count; i++) {
        LIST_EACH (link, &broker.workers[i]->policy_contexts)
            close_context(CONTAINER_OF(link, struct policy_context, link));
    }
    LIST_EACH (link, &broker.versions)
        close_version(CONTAINER_OF(link, struct policy_version, link));
    captured_free_all();
    return status;
}
