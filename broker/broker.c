#include "broker/broker.h"

#include "broker/exchange.h"
#include "lib/base/locked.h"

/* The store's own key is not kept, so its other entries stay closed to this process. */
static bool derive_entry_keys(struct policy_version *version, int store_key, struct error *error)
{
    if (!version)
        return error_set(error, "the store's key came for a policy that was not taken");
    const struct policy *policy = version->policy;
    struct broker_version *own = broker_version_of(version);
    own->entry_keys = keyring_allocate_locked(policy->secret_count * STORE_KEY_SIZE, error);
    bool ok = own->entry_keys != NULL;
    for (size_t i = 0; ok && i < policy->secret_count; i++) {
        if (secret_is_read_from_store(&policy->secrets[i]))
            ok = store_derive_entry_key(store_key, policy->secrets[i].store_name,
                                        own->entry_keys[i], error);
    }
    return ok;
}

static bool configure(struct child_process *process, struct control_message *message,
                      struct error *error)
{
    switch (message->type) {
    case CONTROL_AUTHORITY_KEY:
    case CONTROL_AUTHORITY_CERTIFICATE:
    case CONTROL_AUTHORITY_SWITCH:
        return signer_configure(process, message, error);
    case CONTROL_STORE_KEY:
        return derive_entry_keys(policy_version_find(process, message->generation),
                                 message->descriptor, error);
    default:
        fatal("unexpected message %u for the broker", message->type);
    }
}

static bool prepare(struct child_process *process, struct error *error)
{
    (void)error;
    signer_start(process);
    return true;
}

static bool on_mint(void *context, const struct frame *request)
{
    struct broker_worker *worker = context;
    struct buffer leaf = {0};
    /* The proxy's word is enough here: the policy only says which budget pays. */
    struct policy_context *named = policy_context_named(&worker->worker, request->policy);
    struct broker_policy_context *payer =
        CONTAINER_OF(named ? named : worker->worker.policy_context, struct broker_policy_context,
                     policy_context);
    bool ok = mint_leaf(worker->authority, payer->policy_context.policy, &payer->budgets,
                        request->name, request->bytes, &leaf);
    if (ok)
        wire_send(worker->worker.wire,
                  &(struct frame){FRAME_LEAF, .name = request->name, .bytes = buffer_slice(&leaf),
                                  .policy = request->policy});
    buffer_free(&leaf);
    return ok;
}

static void close_version(struct policy_version *version)
{
    keyring_release(broker_version_of(version)->keyring);
    locked_free(broker_version_of(version)->entry_keys);
}

static void release_version(struct policy_version *version)
{
    close_version(version);
    control_tell_about(version->generation, CONTROL_RELEASED, 0, NULL);
}

static void open_context(struct policy_context *policy_context)
{
    secret_cache_of(policy_context)->generation = policy_context->version->generation;
    login_init(policy_context);
}

static void close_context(struct policy_context *policy_context)
{
    login_stop_serving(policy_context);
    keyring_release(secret_cache_of(policy_context)->keyring);
}

static void each_policy_context(struct worker *worker,
                                void (*function)(struct policy_context *policy_context))
{
    LIST_EACH (link, &worker->policy_contexts)
        function(CONTAINER_OF(link, struct policy_context, link));
}

static void drain(struct worker *worker)
{
    each_policy_context(worker, login_stop_serving);
}

int broker_main(int argc, char **argv)
{
    static const struct child_process_type type = {
        .process_name = "keyhole-broker",
        .confinement = CONFINE_BROKER,
        .configure = configure,
        .prepare = prepare,
        .take_secret = secret_cache_receive,
        .close_version = release_version,
        .worker_size = sizeof(struct broker_worker),
        .version_size = sizeof(struct broker_version),
        .context_size = sizeof(struct broker_policy_context),
        .open_context = open_context,
        .close_context = close_context,
        .accept = broker_exchange_accept,
        .certificate = on_mint,
        .attach_channel = login_serve_proxy,
        .attach_token_channel = login_serve_token_helper,
        .drain = drain,
    };
    (void)argc;
    (void)argv;
    static struct broker broker = {.signer.key = -1};
    int status = child_process_main(&broker.process, &type);
    for (size_t i = 0; i < broker.process.worker_count; i++)
        each_policy_context(broker.process.workers[i], close_context);
    LIST_EACH (link, &broker.process.versions)
        close_version(CONTAINER_OF(link, struct policy_version, link));
    signer_stop(&broker.process);
    return status;
}
