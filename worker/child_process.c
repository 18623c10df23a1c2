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

static void tune_process(struct child_process *process)
{
    (void)prctl(PR_SET_NAME, process->type->process_name);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
        process->descriptor_limit = files.rlim_max;
        descriptors_keep_spare(files.rlim_max);
    }

    /* Buffers are freed every turn; without these each one would cost system calls. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
    (void)mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
}

/* The page stays mapped for the life of the process. */
static bool join_stats(struct child_process *process, int file, struct error *error)
{
    struct connection_stats *stats = connection_stats_map(file, error);
    for (size_t i = 0; stats && i < process->worker_count; i++) {
        struct worker *worker = process->workers[i];
        connection_stats_writer_start(&worker->stats, worker->loop, &stats->slots[i],
                                      &worker->client_count);
    }
    return stats != NULL;
}

static bool configure(struct child_process *process, struct control_message *message,
                      struct error *error)
{
    switch (message->type) {
    case CONTROL_SANDBOX:
        process->sandbox = copy_string(message->text);
        return true;
    case CONTROL_GATE:
        return gates_add(&process->gates, message, error);
    case CONTROL_TENANTS:
        process->tenant_connections = message->number;
        return true;
    case CONTROL_MEMORY:
        process->memory = (size_t)message->number << 20;
        accounts_open(&process->accounts, process->memory, process->tenant_connections > 0);
        return true;
    case CONTROL_RESERVED_PORT:
        process->reserved_port = (uint16_t)message->number;
        return true;
    case CONTROL_POLICY:
        return policy_version_stage(process, message, error);
    case CONTROL_KEEP:
        policy_version_keep(process, message->generation, message->number != 0);
        return true;
    case CONTROL_VERIFIER:
        ticket_cache_take_verifier(process, message->descriptor, message->number != 0);
        return true;
    case CONTROL_COMMIT:
        policy_versions_commit(process);
        return true;
    case CONTROL_WORKER: {
        REQUIRE(process->worker_count < WORKER_LIMIT);
        struct worker *worker = worker_new(process, message->descriptor, error);
        message->descriptor = -1;
        process->workers[process->worker_count++] = worker;
        return worker != NULL;
    }
    case CONTROL_STATS:
        return join_stats(process, message->descriptor, error);
    case CONTROL_APPROVAL_REQUESTS:
        REQUIRE(process->worker_count > 0 && message->descriptor >= 0);
        ask_attach(process->workers[process->worker_count - 1], message->descriptor);
        message->descriptor = -1;
        return true;
    default:
        return process->type->configure(process, message, error);
    }
}

static bool read_configuration(struct child_process *process, struct error *error)
{
    struct control_message message;
    while (control_receive(CONTROL_DESCRIPTOR, true, &message) == CONTROL_RECEIVED) {
        if (message.type == CONTROL_START) {
            REQUIRE(process->sandbox && process->worker_count > 0 &&
                    process->workers[0]->policy_context);
            return true;
        }
        bool ok = configure(process, &message, error);
        descriptor_close(&message.descriptor);
        if (!ok)
            return false;
    }
    return error_set(error, "%s is started by keyhole itself", process->type->process_name);
}

static bool start_threads(struct child_process *process, struct error *error)
{
    for (size_t i = 1; i < process->worker_count; i++) {
        if (!worker_start_thread(process->workers[i], error))
            return false;
    }
    return true;
}

static void note_synced(void *argument)
{
    struct child_process *process = argument;
    if (atomic_fetch_sub(&process->unsynced, 1) == 1)
        control_tell(CONTROL_SYNCED, 0, NULL);
}

static void reconfigure(struct child_process *process, struct control_message *message)
{
    struct error error;
    if (!configure(process, message, &error)) {
        control_tell(CONTROL_FAILED, 0, error.message);
        /* No policy version was made, whose end would say so. */
        if (message->type == CONTROL_POLICY && process->type->take_secret)
            control_tell_about(message->generation, CONTROL_RELEASED, 0, NULL);
    }
    descriptor_close(&message->descriptor);
}

static void take_secret(struct child_process *process, struct control_message *message)
{
    /* Its policy may have been released while it was being fetched. */
    struct policy_version *version = policy_version_find(process, message->generation);
    REQUIRE(process->type->take_secret);
    if (version)
        process->type->take_secret(version, message);
    descriptor_close(&message->descriptor);
}

static void take_wire(struct child_process *process, const struct control_message *message)
{
    uint64_t first_id = 0;
    REQUIRE(message->number < process->worker_count && message->descriptor >= 0);
    REQUIRE(slice_to_number(slice_of(message->text), UINT64_MAX, &first_id));
    worker_give_wire(process->workers[message->number], message->descriptor, first_id);
}

static void obey(struct child_process *process, struct control_message *message)
{
    const struct child_process_type *type = process->type;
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
        reconfigure(process, message);
        break;
    case CONTROL_SYNC:
        REQUIRE(atomic_exchange(&process->unsynced, process->worker_count) == 0);
        for (size_t i = 0; i < process->worker_count; i++)
            worker_post(process->workers[i], note_synced, process);
        break;
    case CONTROL_WIRE:
        take_wire(process, message);
        break;
    case CONTROL_CHANNEL:
        REQUIRE(message->number < process->worker_count && message->descriptor >= 0);
        policy_context_give(process->workers[message->number], message->generation,
                            type->attach_channel, message->descriptor);
        break;
    case CONTROL_TOKEN_CHANNEL:
        REQUIRE(type->attach_token_channel && message->descriptor >= 0);
        policy_context_give(process->workers[0], message->generation, type->attach_token_channel,
                            message->descriptor);
        break;
    case CONTROL_SECRET:
        take_secret(process, message);
        break;
    case CONTROL_SERVE:
        if (type->serve)
            type->serve(process);
        break;
    case CONTROL_AUDIT_STATE:
        atomic_store(&process->audit_is_failing, message->number != 0);
        break;
    case CONTROL_RESOLV_CONF:
        resolvers_update(process, message->descriptor);
        break;
    case CONTROL_WITHDRAW:
        atomic_store(&process->is_withdrawn, true);
        break;
    case CONTROL_DRAIN:
        if (type->stop_serving)
            type->stop_serving(process);
        for (size_t i = 0; i < process->worker_count; i++)
            worker_give(process->workers[i], worker_drain, (int)message->number);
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
        obey(CONTAINER_OF(watch, struct child_process, control), &message);
}

int child_process_main(struct child_process *process, const struct child_process_type *type)
{
    struct error error;
    process->type = type;
    tune_process(process);
    bool ready = confine_memory(&error) && bundle_read_system(&process->system_roots, &error) &&
                 read_configuration(process, &error) && type->prepare(process, &error) &&
                 confine_privileges(&error) && start_threads(process, &error) &&
                 confine_system_calls(type->confinement, &error);
    if (!control_send(CONTROL_DESCRIPTOR, ready ? CONTROL_READY : CONTROL_FAILED, 0,
                      ready ? NULL : error.message, -1) &&
        !ready)
        report("%s", error.message);
    if (!ready)
        _exit(EXIT_FAILURE);

    watch_init(&process->control, process->workers[0]->loop, CONTROL_DESCRIPTOR, WATCH_READ,
               on_control);
    watch_start(&process->control);
    worker_run(process->workers[0]);
    for (size_t i = 1; i < process->worker_count; i++)
        pthread_join(process->workers[i]->thread, NULL);
    return EXIT_SUCCESS;
}
