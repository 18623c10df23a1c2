#include "worker/child_process.h"

#include <malloc.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/net/bundle.h"
#include "lib/net/spare.h"
#include "worker/resolvers.h"

static void tune_process(struct role *role)
{
    (void)prctl(PR_SET_NAME, role->type->process_name);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
        role->descriptor_limit = files.rlim_max;
        descriptors_keep_spare(files.rlim_max);
    }

    /* Buffers are freed every turn; without these each one would cost system calls. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
    (void)mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
}

/* The page stays mapped for the life of the process. */
static bool join_census(struct role *role, int file, struct error *error)
{
    struct census *census = census_map(file, error);
    for (size_t i = 0; census && i < role->worker_count; i++) {
        struct worker *worker = role->workers[i];
        census_taker_start(&worker->census, worker->loop, &census->slots[i], &worker->client_count);
    }
    return census != NULL;
}

static bool configure(struct role *role, struct control_message *message, struct error *error)
{
    switch (message->type) {
    case CONTROL_SANDBOX:
        role->sandbox = copy_string(message->text);
        return true;
    case CONTROL_GATE:
        return gates_add(&role->gates, message, error);
    case CONTROL_TENANTS:
        role->tenant_connections = message->number;
        return true;
    case CONTROL_MEMORY:
        role->memory = (size_t)message->number << 20;
        accounts_open(&role->accounts, role->memory, role->tenant_connections > 0);
        return true;
    case CONTROL_RESERVED_PORT:
        role->reserved_port = (uint16_t)message->number;
        return true;
    case CONTROL_POLICY:
        return edition_stage(role, message, error);
    case CONTROL_KEEP:
        edition_keep(role, message->generation, message->number != 0);
        return true;
    case CONTROL_VERIFIER:
        holders_take_verifier(role, message->descriptor, message->number != 0);
        return true;
    case CONTROL_COMMIT:
        editions_commit(role);
        return true;
    case CONTROL_WORKER: {
        REQUIRE(role->worker_count < WORKER_LIMIT);
        struct worker *worker = worker_new(role, message->descriptor, error);
        message->descriptor = -1;
        role->workers[role->worker_count++] = worker;
        return worker != NULL;
    }
    case CONTROL_CENSUS:
        return join_census(role, message->descriptor, error);
    case CONTROL_QUESTIONS:
        REQUIRE(role->worker_count > 0 && message->descriptor >= 0);
        ask_attach(role->workers[role->worker_count - 1], message->descriptor);
        message->descriptor = -1;
        return true;
    default:
        return role->type->configure(role, message, error);
    }
}

static bool read_configuration(struct role *role, struct error *error)
{
    struct control_message message;
    while (control_receive(CONTROL_DESCRIPTOR, true, &message) == CONTROL_RECEIVED) {
        if (message.type == CONTROL_START) {
            REQUIRE(role->sandbox && role->worker_count > 0 && role->workers[0]->realm);
            return true;
        }
        bool ok = configure(role, &message, error);
        descriptor_close(&message.descriptor);
        if (!ok)
            return false;
    }
    return error_set(error, "%s is started by keyhole itself", role->type->process_name);
}

static bool start_threads(struct role *role, struct error *error)
{
    for (size_t i = 1; i < role->worker_count; i++) {
        if (!worker_start_thread(role->workers[i], error))
            return false;
    }
    return true;
}

static void note_synced(void *argument)
{
    struct role *role = argument;
    if (atomic_fetch_sub(&role->unsynced, 1) == 1)
        control_tell(CONTROL_SYNCED, 0, NULL);
}

static void reconfigure(struct role *role, struct control_message *message)
{
    struct error error;
    if (!configure(role, message, &error)) {
        control_tell(CONTROL_FAILED, 0, error.message);
        /* No edition was made, whose end would say so. */
        if (message->type == CONTROL_POLICY && role->type->take_secret)
            control_tell_about(message->generation, CONTROL_RELEASED, 0, NULL);
    }
    descriptor_close(&message->descriptor);
}

static void take_secret(struct role *role, struct control_message *message)
{
    /* Its policy may have been released while it was being fetched. */
    struct edition *edition = edition_find(role, message->generation);
    REQUIRE(role->type->take_secret);
    if (edition)
        role->type->take_secret(edition, message);
    descriptor_close(&message->descriptor);
}

static void take_wire(struct role *role, const struct control_message *message)
{
    uint64_t first_id = 0;
    REQUIRE(message->number < role->worker_count && message->descriptor >= 0);
    REQUIRE(slice_to_number(slice_of(message->text), UINT64_MAX, &first_id));
    worker_give_wire(role->workers[message->number], message->descriptor, first_id);
}

static void obey(struct role *role, struct control_message *message)
{
    const struct role_type *type = role->type;
    switch (message->type) {
    case CONTROL_POLICY:
    case CONTROL_STORE_KEY:
    case CONTROL_PORT_IDENTITY:
    case CONTROL_AUTHORITY_KEY:
    case CONTROL_AUTHORITY_CERTIFICATE:
    case CONTROL_AUTHORITY_SWITCH:
    case CONTROL_KEEP:
    case CONTROL_VERIFIER:
    case CONTROL_COMMIT:
        reconfigure(role, message);
        break;
    case CONTROL_SYNC:
        REQUIRE(atomic_exchange(&role->unsynced, role->worker_count) == 0);
        for (size_t i = 0; i < role->worker_count; i++)
            worker_post(role->workers[i], note_synced, role);
        break;
    case CONTROL_WIRE:
        take_wire(role, message);
        break;
    case CONTROL_CHANNEL:
        REQUIRE(message->number < role->worker_count && message->descriptor >= 0);
        realm_give(role->workers[message->number], message->generation, type->attach_channel,
                   message->descriptor);
        break;
    case CONTROL_TOKEN_CHANNEL:
        REQUIRE(type->attach_token_channel && message->descriptor >= 0);
        realm_give(role->workers[0], message->generation, type->attach_token_channel,
                   message->descriptor);
        break;
    case CONTROL_SECRET:
        take_secret(role, message);
        break;
    case CONTROL_SERVE:
        if (type->serve)
            type->serve(role);
        break;
    case CONTROL_AUDIT_STATE:
        atomic_store(&role->audit_is_failing, message->number != 0);
        break;
    case CONTROL_RESOLV_CONF:
        resolvers_update(role, message->descriptor);
        break;
    case CONTROL_WITHDRAW:
        atomic_store(&role->is_withdrawn, true);
        break;
    case CONTROL_DRAIN:
        if (type->stop_serving)
            type->stop_serving(role);
        for (size_t i = 0; i < role->worker_count; i++)
            worker_give(role->workers[i], worker_drain, (int)message->number);
        break;
    default:
        fatal("unexpected message %u from the supervisor", message->type);
    }
}

static void on_control(struct watch *watch)
{
    struct control_message message;
    enum control_result result = control_receive(CONTROL_DESCRIPTOR, false, &message);
    /* With no supervisor there is no audit log, so nothing more may pass. */
    if (result == CONTROL_ENDED)
        _exit(EXIT_FAILURE);
    if (result == CONTROL_RECEIVED)
        obey(CONTAINER_OF(watch, struct role, control), &message);
}

int role_main(struct role *role, const struct role_type *type)
{
    struct error error;
    role->type = type;
    tune_process(role);
    bool ready = confine_memory(&error) && bundle_read_system(&role->system_roots, &error) &&
                 read_configuration(role, &error) && type->prepare(role, &error) &&
                 confine_privileges(&error) && start_threads(role, &error) &&
                 confine_system_calls(type->confinement, &error);
    if (!control_send(CONTROL_DESCRIPTOR, ready ? CONTROL_READY : CONTROL_FAILED, 0,
                      ready ? NULL : error.message, -1) &&
        !ready)
        report("%s", error.message);
    if (!ready)
        _exit(EXIT_FAILURE);

    watch_init(&role->control, role->workers[0]->loop, CONTROL_DESCRIPTOR, WATCH_READ, on_control);
    watch_start(&role->control);
    worker_run(role->workers[0]);
    for (size_t i = 1; i < role->worker_count; i++)
        pthread_join(role->workers[i]->thread, NULL);
    return EXIT_SUCCESS;
}
