#include "broker/broker.h"

#include "broker/exchange.h"
#include "lib/base/locked.h"

/* The store's own key is not kept, so its other entries stay closed to this process. */
static bool derive_entry_keys(struct edition *edition, int store_key, struct error *error)
{
    if (!edition)
        return error_set(error, "the store's key came for a policy that was not taken");
    const struct policy *policy = edition->policy;
    struct broker_edition *own = broker_edition_of(edition);
    own->entry_keys = keyring_allocate_locked(policy->secret_count * STORE_KEY_SIZE, error);
    bool ok = own->entry_keys != NULL;
    for (size_t i = 0; ok && i < policy->secret_count; i++) {
        if (secret_is_read_from_store(&policy->secrets[i]))
            ok = store_derive_entry_key(store_key, policy->secrets[i].store_name,
                                        own->entry_keys[i], error);
    }
    return ok;
}

static bool configure(struct role *role, struct control_message *message, struct error *error)
{
    switch (message->type) {
    case CONTROL_AUTHORITY_KEY:
    case CONTROL_AUTHORITY_CERTIFICATE:
    case CONTROL_AUTHORITY_SWITCH:
        return signer_configure(role, message, error);
    case CONTROL_STORE_KEY:
        return derive_entry_keys(edition_find(role, message->generation), message->descriptor,
                                 error);
    default:
        fatal("unexpected message %u for the broker", message->type);
    }
}

static bool prepare(struct role *role, struct error *error)
{
    (void)error;
    signer_start(role);
    return true;
}

static bool on_mint(void *context, const struct frame *request)
{
    struct broker_worker *worker = context;
    struct buffer leaf = {0};
    /* The proxy's word is enough here: the policy only says which budget pays. */
    struct realm *named = realm_named(&worker->worker, request->policy);
    struct broker_realm *payer =
        CONTAINER_OF(named ? named : worker->worker.realm, struct broker_realm, realm);
    bool ok = mint_leaf(worker->authority, payer->realm.policy, &payer->budgets, request->name,
                        request->bytes, &leaf);
    if (ok)
        wire_send(worker->worker.wire,
                  &(struct frame){FRAME_LEAF, .name = request->name, .bytes = buffer_slice(&leaf),
                                  .policy = request->policy});
    buffer_free(&leaf);
    return ok;
}

static void close_edition(struct edition *edition)
{
    keyring_release(broker_edition_of(edition)->keyring);
    locked_free(broker_edition_of(edition)->entry_keys);
}

static void release_edition(struct edition *edition)
{
    close_edition(edition);
    control_tell_about(edition->generation, CONTROL_RELEASED, 0, NULL);
}

static void open_realm(struct realm *realm)
{
    supply_of(realm)->generation = realm->edition->generation;
    login_init(realm);
}

static void close_realm(struct realm *realm)
{
    login_stop_serving(realm);
    keyring_release(supply_of(realm)->keyring);
}

static void each_realm(struct worker *worker, void (*function)(struct realm *realm))
{
    LIST_EACH (link, &worker->realms)
        function(CONTAINER_OF(link, struct realm, link));
}

static void drain(struct worker *worker)
{
    each_realm(worker, login_stop_serving);
}

int broker_main(int argc, char **argv)
{
    static const struct role_type type = {
        .process_name = "keyhole-broker",
        .confinement = CONFINE_BROKER,
        .configure = configure,
        .prepare = prepare,
        .take_secret = supply_receive,
        .close_edition = release_edition,
        .worker_size = sizeof(struct broker_worker),
        .edition_size = sizeof(struct broker_edition),
        .realm_size = sizeof(struct broker_realm),
        .open_realm = open_realm,
        .close_realm = close_realm,
        .accept = broker_exchange_accept,
        .certificate = on_mint,
        .attach_channel = login_serve_proxy,
        .attach_token_channel = login_serve_token_helper,
        .drain = drain,
    };
    (void)argc;
    (void)argv;
    static struct broker broker = {.signer.key = -1};
    int status = role_main(&broker.role, &type);
    for (size_t i = 0; i < broker.role.worker_count; i++)
        each_realm(broker.role.workers[i], close_realm);
    LIST_EACH (link, &broker.role.editions)
        close_edition(CONTAINER_OF(link, struct edition, link));
    signer_stop(&broker.role);
    return status;
}
