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

static void forget_leaves(struct worker *worker, int epoch)
{
    leaves_forget(&proxy_worker_of(worker)->leaves, (uint32_t)epoch);
}

/* Connections that are open, or on their way to a worker, hold on to the old one. */
static bool take_port_identity(struct proxy *proxy, int descriptor, struct error *error)
{
    struct buffer both = {0};
    SSL_CTX *context = NULL;
    if (descriptor_read_all(descriptor, BUFFER_LIMIT / 4, &both, error)) {
        struct reader reader = reader_of(buffer_slice(&both));
        struct slice certificates = reader_string(&reader);
        struct slice key = reader_string(&reader);
        REQUIRE(reader_done(&reader));
        context = outer_tls_context_new(certificates, key, error);
    }
    buffer_free(&both);
    if (!context)
        return false;
    SSL_CTX_free(proxy->port_tls);
    proxy->port_tls = context;
    return true;
}

static bool configure(struct child_process *process, struct control_message *message,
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
        REQUIRE(message->number < LISTENER_KIND_COUNT && message->descriptor >= 0);
        struct listener listener = {message->number, message->descriptor};
        message->descriptor = -1;
        return acceptor_add(proxy, listener, error);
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
    default:
        fatal("unexpected message %u for the proxy", message->type);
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
        leaves_init(&proxy_worker_of(worker)->leaves, &proxy->interception, worker);
    }
    return interception_init(&proxy->interception, error);
}

static void serve(struct child_process *process)
{
    acceptors_start(proxy_from(process));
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

static bool on_leaf(void *worker, const struct frame *frame)
{
    return leaves_receive(&proxy_worker_of(worker)->leaves, frame);
}

static void on_wire_attached(struct worker *worker)
{
    leaves_ask_again(&proxy_worker_of(worker)->leaves);
}

static struct delegate *delegate_of(struct policy_context *policy_context)
{
    return &CONTAINER_OF(policy_context, struct proxy_policy_context, policy_context)->delegate;
}

static void open_context(struct policy_context *policy_context)
{
    delegate_init(delegate_of(policy_context), policy_context->worker->loop,
                  upstream_dialer(policy_context->upstream));
}

static void close_context(struct policy_context *policy_context)
{
    delegate_detach(delegate_of(policy_context));
}

static void attach_channel(struct policy_context *policy_context, int descriptor)
{
    delegate_attach(delegate_of(policy_context), descriptor);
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

int proxy_main(int argc, char **argv)
{
    static const struct child_process_type type = {
        .process_name = "keyhole-proxy",
        .confinement = CONFINE_PROXY,
        .configure = configure,
        .prepare = prepare,
        .serve = serve,
        .stop_serving = stop_serving,
        .worker_size = sizeof(struct proxy_worker),
        .version_size = sizeof(struct policy_version),
        .context_size = sizeof(struct proxy_policy_context),
        .open_context = open_context,
        .close_context = close_context,
        .certificate = on_leaf,
        .attach_channel = attach_channel,
        .wire_attached = on_wire_attached,
        .review_tickets = clients_review_tickets,
        .drain = drain,
    };
    (void)argc;
    (void)argv;
    static struct proxy proxy;
    return child_process_main(&proxy.process, &type);
}
