#include "role/role.h"

#include <malloc.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ca/bundle.h"
#include "lib/base/file.h"

enum {
    ROOTS_LIMIT = 16 * 1024 * 1024,
};

static void tune_process(const struct role_type *type)
{
    (void)prctl(PR_SET_NAME, type->process_name);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }

    /* Buffers are freed every turn; without these each one would cost system calls. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
    (void)mallopt(M_TRIM_THRESHOLD, 4 * 1024 * 1024);
}

static bool configure(struct role *role, struct control_message *message, struct error *error)
{
    switch (message->type) {
    case CONTROL_SANDBOX:
        role->sandbox = copy_string(message->text);
        return true;
    case CONTROL_POLICY:
        role->generation = message->number;
        role->policy = control_read_policy(message->descriptor, error);
        return role->policy != NULL;
    case CONTROL_WORKER: {
        REQUIRE(role->worker_count < WORKER_LIMIT);
        struct worker *worker = worker_new(role, message->descriptor, error);
        message->descriptor = -1;
        role->workers[role->worker_count++] = worker;
        return worker != NULL;
    }
    default:
        return role->type->configure(role, message, error);
    }
}

static bool read_configuration(struct role *role, struct error *error)
{
    struct control_message message;
    while (control_receive(CONTROL_DESCRIPTOR, true, &message) == CONTROL_RECEIVED) {
        if (message.type == CONTROL_START) {
            REQUIRE(role->sandbox && role->policy && role->worker_count > 0);
            return true;
        }
        bool ok = configure(role, &message, error);
        descriptor_close(&message.descriptor);
        if (!ok)
            return false;
    }
    return error_set(error, "%s is started by keyhole itself", role->type->process_name);
}

bool role_read_roots(const struct policy *policy, struct buffer *system, struct buffer *extra,
                     struct error *error)
{
    const char *ca_file = policy->ca_file;
    if (!bundle_read_system(system, error))
        return false;
    if (ca_file && !file_read(ca_file, ROOTS_LIMIT, extra, error))
        return error_wrap(error, "upstream.ca_file");
    return !ca_file || buffer_length(extra) > 0 ||
           error_set(error, "upstream.ca_file: %s is empty", ca_file);
}

/* Idle connections get a quarter of the descriptors, or they could leave none for new work. */
static size_t count_affordable_idle_connections(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur / 4 : 0;
}

static bool make_upstreams(struct role *role, struct error *error)
{
    struct buffer system = {0};
    struct buffer extra = {0};
    size_t idle_connections = count_affordable_idle_connections();
    bool ok = role_read_roots(role->policy, &system, &extra, error);
    for (size_t i = 0; ok && i < role->worker_count; i++) {
        struct worker *worker = role->workers[i];
        worker->upstream = upstream_new(worker->loop, role->policy, buffer_slice(&system),
                                        buffer_slice(&extra), error);
        ok = worker->upstream != NULL;
        if (ok)
            upstream_limit_pool(worker->upstream, idle_connections / role->worker_count);
    }
    buffer_free(&system);
    buffer_free(&extra);
    return ok;
}

static bool start_threads(struct role *role, struct error *error)
{
    for (size_t i = 1; i < role->worker_count; i++) {
        if (!worker_start_thread(role->workers[i], error))
            return false;
    }
    return true;
}

static void obey(struct role *role, struct control_message *message)
{
    const struct role_type *type = role->type;
    switch (message->type) {
    case CONTROL_WIRE:
        REQUIRE(message->number < role->worker_count && message->descriptor >= 0);
        worker_give(role->workers[message->number], worker_attach_wire, message->descriptor);
        break;
    case CONTROL_CHANNEL:
        REQUIRE(message->number < role->worker_count && message->descriptor >= 0);
        worker_give(role->workers[message->number], type->attach_channel, message->descriptor);
        break;
    case CONTROL_TOKEN_CHANNEL:
        REQUIRE(type->attach_token_channel && message->descriptor >= 0);
        type->attach_token_channel(role->workers[0], message->descriptor);
        break;
    case CONTROL_SECRET:
        REQUIRE(type->take_secret);
        type->take_secret(role, message);
        descriptor_close(&message->descriptor);
        break;
    case CONTROL_SERVE:
        if (type->serve)
            type->serve(role);
        break;
    case CONTROL_AUDIT_STATE:
        atomic_store(&role->audit_is_failing, message->number != 0);
        break;
    case CONTROL_DRAIN:
        watch_stop(&role->control);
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
    tune_process(type);
    bool ready = confine_memory(&error) && read_configuration(role, &error) &&
                 make_upstreams(role, &error) && type->prepare(role, &error) &&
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
