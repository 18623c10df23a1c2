#include "proxy/proxy.h"

#include <sys/resource.h>

#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "lib/base/reader.h"
#include "lib/net/outer_tls.h"
#include "policy/rule_tunnels.h"
#include "proxy/acceptor.h"
#include "proxy/arrival.h"
#include "proxy/client.h"

enum {
    CLIENT_LIMIT = 65536,
    CLIENT_COST = 32 * 1024, /* of --memory, for one that is idle */
    SPARE_DESCRIPTORS = 64,
};

static struct proxy *proxy_from(struct child_process *process)
{
    return CONTAINER_OF(process, struct proxy, process);
}

static void attach_ca(struct worker *worker, int channel)
{
    leaves_attach(&proxy_worker_of(worker)->leaves, channel);
}

static void attach_launcher(struct worker *worker, int channel)
{
    connect_client_attach(&proxy_worker_of(worker)->launcher, channel);
}

static void forget_leaves(struct worker *worker, int epoch)
{
    leaves_forget(&proxy_worker_of(worker)->leaves, (uint32_t)epoch);
}

/* Connections that are open, or on their way to a worker, hold on to the old one. */
static bool take_port_identity(struct proxy *proxy, int descriptor, struct error *error)
{
    SCOPED(buffer_free) struct buffer both = {0};
    SSL_CTX *context = NULL;
    if (descriptor_read_all(descriptor, BUFFER_LIMIT / 4, &both, error)) {
        struct reader reader = reader_of(buffer_slice(&both));
        struct slice certificates = reader_string(&reader);
        struct slice key = reader_string(&reader);
        REQUIRE(reader_done(&reader));
        context = outer_tls_context_new(certificates, key, error);
    }
    if (!context)
        return false;
    SSL_CTX_free(proxy->port_tls);
    proxy->port_tls = context;
    return true;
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

static bool take(struct child_process *process, struct control_message *message,
                 struct error *error)
{
    struct proxy *proxy = proxy_from(process);
    switch (message->type) {
    case CONTROL_GATEWAY:
        REQUIRE(address_parse(slice_of(message->text), &proxy->gateway));
        if (message->descriptor < 0)
            return true;
        proxy->gateway_policy = policy_file_read(message->descriptor, error);
        return proxy->gateway_policy != NULL;
    case CONTROL_LISTENER:
        REQUIRE(message->number < LISTENER_KIND_COUNT);
        process->startup.needs_user_ids |= message->number == LISTENER_OWN_PROXY;
        return acceptor_add(
            proxy, (struct listener){message->number, control_take_descriptor(message)}, error);
    case CONTROL_STATS:
        return join_stats(process, message->descriptor, error);
    case CONTROL_PORT_IDENTITY:
        return take_port_identity(proxy, message->descriptor, error);
    case CONTROL_CLIENTS:
        ranges_read(&proxy->admission.clients, slice_of(message->text));
        return true;
    case CONTROL_BALANCERS:
        ranges_read(&proxy->admission.balancers, slice_of(message->text));
        return true;
    case CONTROL_AUTHORITY_SWITCH:
        for (size_t i = 0; i < process->worker_count; i++)
            worker_give(process->workers[i], forget_leaves, (int)message->number);
        return true;
    case CONTROL_LAUNCHER:
        worker_give(child_process_worker(process, message->number), attach_launcher,
                    control_take_descriptor(message));
        return true;
    case CONTROL_CERTIFICATES:
        worker_give(child_process_worker(process, message->number), attach_ca,
                    control_take_descriptor(message));
        return true;
    default:
        REQUIRE(message->type == CONTROL_SERVE);
        acceptors_start(proxy);
        return true;
    }
}

/* Leaves descriptors for the connections to origins. */
static size_t count_affordable_clients(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < 2 * SPARE_DESCRIPTORS)
        return SPARE_DESCRIPTORS / 2;
    return size_min(CLIENT_LIMIT, (files.rlim_cur - SPARE_DESCRIPTORS) / 4 * 3);
}

static bool prepare(struct child_process *process, struct error *error)
{
    struct proxy *proxy = proxy_from(process);
    size_t clients = size_min(count_affordable_clients(), process->memory / CLIENT_COST);
    proxy->client_limit = size_max(1, clients / process->worker_count);
    for (size_t i = 0; i < process->worker_count; i++) {
        struct worker *worker = process->workers[i];
        leaves_init(&proxy_worker_of(worker)->leaves, &proxy->interception, worker->loop);
        proxy_worker_of(worker)->launcher.loop = worker->loop;
    }
    return interception_init(&proxy->interception, error);
}

static void stop_serving(struct child_process *process)
{
    acceptors_close(proxy_from(process));
}

static void drain(struct worker *worker)
{
    arrivals_drain(worker);
    clients_drain(worker);
}

const struct policy *proxy_addresses(const struct proxy *proxy, const struct gate *gate)
{
    return gate ? gate->addresses : proxy->gateway_policy;
}

bool proxy_find_dialled(const struct proxy *proxy, const struct gate *gate,
                        const struct endpoint *dialled, struct destination *destination)
{
    const struct policy *addresses = proxy_addresses(proxy, gate);
    return addresses && policy_find_dialled(addresses, &proxy->gateway, dialled, destination);
}

int proxy_main(void)
{
    static const struct child_process_type type = {
        .kind = CHILD_PROXY,
        .take = take,
        .prepare = prepare,
        .stop_serving = stop_serving,
        .worker_size = sizeof(struct proxy_worker),
        .version_size = sizeof(struct policy_version),
        .context_size = sizeof(struct proxy_policy_context),
        .review_tickets = clients_review_tickets,
        .drain = drain,
    };
    static struct proxy proxy;
    return child_process_main(&proxy.process, &type);
}
