#include "worker/child_process.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "lib/base/file.h"
#include "lib/net/bundle.h"

static struct child_process *process_of(struct startup *startup)
{
    return CONTAINER_OF(startup, struct child_process, startup);
}

static bool add_worker(struct child_process *process, int audit, struct error *error)
{
    REQUIRE(process->worker_count < WORKER_LIMIT);
    struct worker *worker = worker_new(process, audit, error);
    process->workers[process->worker_count++] = worker;
    return worker != NULL;
}

struct worker *child_process_worker(const struct child_process *process, uint32_t number)
{
    REQUIRE(number < process->worker_count);
    return process->workers[number];
}

struct wire_message {
    int descriptor;
    uint64_t first_id;
};

static void attach_wire(struct worker *worker, const void *message)
{
    const struct wire_message *wire = message;
    worker_attach_wire(worker, wire->descriptor, wire->first_id);
}

static void take_wire(struct child_process *process, struct control_message *message)
{
    struct wire_message wire = {.descriptor = control_take_descriptor(message)};
    REQUIRE(slice_to_number(slice_of(message->text), UINT64_MAX, &wire.first_id));
    worker_post(child_process_worker(process, message->number), attach_wire, &wire, sizeof wire);
}

static void attach_connector(struct worker *worker, int channel)
{
    connect_client_attach(&worker->connector, channel);
}

static bool stage(struct child_process *process, const struct control_message *message,
                  struct error *error)
{
    if (policy_version_stage(process, message, error))
        return true;
    /* No version was made, whose end would say so. */
    if (process->type->kind == CHILD_BROKER)
        control_tell_about(message->generation, CONTROL_RELEASED, 0, NULL);
    return false;
}

static void note_synced(struct worker *worker, const void *unused)
{
    (void)unused;
    if (atomic_fetch_sub(&worker->process->unsynced, 1) == 1)
        control_tell(CONTROL_SYNCED, 0, NULL);
}

static void sync_workers(struct child_process *process)
{
    REQUIRE(atomic_exchange(&process->unsynced, process->worker_count) == 0);
    for (size_t i = 0; i < process->worker_count; i++)
        worker_post(process->workers[i], note_synced, NULL, 0);
}

static void drain(struct child_process *process, uint32_t milliseconds)
{
    if (process->type->stop_serving)
        process->type->stop_serving(process);
    for (size_t i = 0; i < process->worker_count; i++)
        worker_give(process->workers[i], worker_drain, (int)milliseconds);
}

static bool take(struct startup *startup, struct control_message *message, struct error *error)
{
    struct child_process *process = process_of(startup);
    switch (message->type) {
    case CONTROL_SANDBOX:
        process->sandbox = copy_string(message->text);
        break;
    case CONTROL_TENANTS:
        process->tenant_connections = message->number;
        break;
    case CONTROL_MEMORY:
        process->memory = (size_t)message->number << 20;
        accounts_open(&process->accounts, process->memory, process->tenant_connections > 0);
        break;
    case CONTROL_CREATED_REFS:
        return descriptor_read_all(message->descriptor, BUFFER_LIMIT, &process->created_refs,
                                   error);
    case CONTROL_GATE:
        return gates_add(&process->gates, message, error);
    case CONTROL_WORKER:
        return add_worker(process, control_take_descriptor(message), error);
    case CONTROL_APPROVAL_REQUESTS:
        ask_attach(child_process_worker(process, message->number),
                   control_take_descriptor(message));
        break;
    case CONTROL_POLICY:
        return stage(process, message, error);
    case CONTROL_COUNTS:
        rate_limiter_attach(&process->limiter, control_take_descriptor(message), message->text);
        break;
    case CONTROL_KEEP:
        policy_version_keep(process, message->generation, message->number != 0);
        break;
    case CONTROL_VERIFIER:
        ticket_cache_take_verifier(process, message->descriptor, message->number != 0);
        break;
    case CONTROL_COMMIT:
        policy_versions_commit(process);
        break;
    case CONTROL_WIRE:
        take_wire(process, message);
        break;
    case CONTROL_PROXY_CONNECTS:
    case CONTROL_BROKER_CONNECTS:
        worker_give(child_process_worker(process, message->number), attach_connector,
                    control_take_descriptor(message));
        break;
    case CONTROL_SYNC:
        sync_workers(process);
        break;
    case CONTROL_AUDIT_STATE:
        atomic_store(&process->audit_is_failing, message->number != 0);
        break;
    case CONTROL_WITHDRAW:
        atomic_store(&process->is_withdrawn, true);
        break;
    case CONTROL_DRAIN:
        drain(process, message->number);
        break;
    default:
        return process->type->take(process, message, error);
    }
    return true;
}

static bool prepare(struct startup *startup, struct error *error)
{
    struct child_process *process = process_of(startup);
    REQUIRE(process->sandbox && child_process_worker(process, 0)->policy_context);
    return !process->type->prepare || process->type->prepare(process, error);
}

static bool start_threads(struct startup *startup, struct error *error)
{
    struct child_process *process = process_of(startup);
    for (size_t i = 1; i < process->worker_count; i++) {
        if (!worker_start_thread(process->workers[i], error))
            return false;
    }
    return true;
}

/* The count file is the only one on a disk that this process can write, so this bounds it. */
static void limit_file_size(void)
{
    struct rlimit size;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &size) == 0);
    size.rlim_cur = size.rlim_max = size_min(size.rlim_cur, COUNT_FILE_SIZE_LIMIT);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &size) == 0);
}

int child_process_main(struct child_process *process, const struct child_process_type *type)
{
    struct error error;
    process->type = type;
    pthread_mutex_init(&process->created_refs_lock, NULL);
    process->descriptor_limit = startup_begin(type->kind);
    limit_file_size();
    /* Buffers are freed every turn; without these each one would cost system calls. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
    (void)mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
    /* Under a sanitizer this sets up glibc's allocator, which threads must not race to do. */
    (void)malloc_trim(0);
    if (!bundle_read_system(&process->system_roots, &error))
        startup_fail(&error);

    /* Freeing its tables at exit would only delay the end of a run. */
    (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    process->startup = (struct startup){type->kind, .take = take, prepare, start_threads};
    startup_configure(&process->startup);
    startup_listen(&process->startup, process->workers[0]->loop);
    worker_run(process->workers[0]);
    for (size_t i = 1; i < process->worker_count; i++)
        pthread_join(process->workers[i]->thread, NULL);
    return EXIT_SUCCESS;
}
