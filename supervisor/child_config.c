#include "supervisor/child_config.h"

#include <sys/socket.h>

#include "lib/base/file.h"
#include "policy/rule_tunnels.h"
#include "supervisor/gates.h"
#include "supervisor/memory_limit.h"

static bool make_pair(int type, int pair[2], struct error *error)
{
    return socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0 ||
           error_system(error, "cannot make a socket pair");
}

static void send_ranges(struct child *proxy, enum control_type type, const struct ranges *ranges)
{
    for (size_t next = 0; next < ranges->count;) {
        struct buffer text = {0};
        ranges_write(ranges, &next, &text);
        child_send(proxy, type, 0, buffer_string(&text), -1);
        buffer_free(&text);
    }
}

void child_config_send_port_identity(const struct supervisor_options *options, struct child *proxy)
{
    const int *identity = options->port_identity;
    if (identity)
        child_send(proxy, CONTROL_PORT_IDENTITY, 0, NULL, *identity);
}

static void configure_proxy(const struct child_config *config, struct child *child)
{
    const struct supervisor_options *options = config->options;
    if (options->gateway.family != ADDRESS_NONE) {
        char text[ADDRESS_TEXT_SIZE];
        struct tcp_host host;
        bool has_tcp = policy_tcp_host(options->policies.each->policy, &options->gateway, 0, &host);
        child_send(child, CONTROL_GATEWAY, 0, address_format(&options->gateway, text).data,
                   has_tcp ? policy_registry_first_file(config->registry) : -1);
    }
    if (options->metrics)
        child_send(child, CONTROL_STATS, 0, NULL, metrics_stats_file(options->metrics));
    child_config_send_port_identity(options, child);
    if (options->admission) {
        send_ranges(child, CONTROL_CLIENTS, &options->admission->clients);
        send_ranges(child, CONTROL_BALANCERS, &options->admission->balancers);
    }
    for (size_t i = 0; i < options->listener_count; i++)
        child_send(child, CONTROL_LISTENER, options->listeners[i].kind, NULL,
                   options->listeners[i].descriptor);
}

/* What the proxy and the broker both get. */
static bool configure_workers(const struct child_config *config, struct child *child,
                              struct error *error)
{
    const struct supervisor_options *options = config->options;
    bool is_broker = child->kind == CHILD_BROKER;
    child_send(child, CONTROL_SANDBOX, 0, options->sandbox, -1);
    child_send(child, CONTROL_TENANTS, options->tenant_connections, NULL, -1);
    size_t memory =
        options->memory ? options->memory : memory_default("/proc/self/cgroup", "/sys/fs/cgroup");
    child_send(child, CONTROL_MEMORY, (uint32_t)(memory >> 20), NULL, -1);
    for (unsigned i = 0; i < options->workers; i++) {
        int feed[2];
        if (!make_pair(SOCK_STREAM, feed, error))
            return false;
        audit_log_add_feed(config->log, feed[0], is_broker);
        child_send(child, CONTROL_WORKER, 0, NULL, feed[1]);
        descriptor_close(&feed[1]);
        if (!make_pair(SOCK_STREAM, feed, error))
            return false;
        approvals_add_feed(config->approvals, feed[0], is_broker);
        child_send(child, CONTROL_APPROVAL_REQUESTS, i, NULL, feed[1]);
        descriptor_close(&feed[1]);
    }
    ticket_watch_configure(config->tickets, child);
    return true;
}

static bool configure_policies(const struct child_config *config, struct child *child,
                               struct error *error)
{
    const struct supervisor_options *options = config->options;

    if (child->kind == CHILD_CONNECTOR)
        child_send(child, CONTROL_RESERVED_PORT, options->reserved_port, NULL, -1);
    else if (!configure_workers(config, child, error))
        return false;
    policy_registry_stage(config->registry, SELECT_IN_FORCE, child);
    policy_registry_commit(config->registry, child);
    if (child->kind == CHILD_PROXY)
        configure_proxy(config, child);
    return child->kind == CHILD_CONNECTOR ||
           gates_configure(options, child, child->kind == CHILD_PROXY, error);
}

bool child_config_send(const struct child_config *config, struct child *child, struct error *error)
{
    if (child->kind == CHILD_CA)
        rotation_configure(config->rotation, child);
    else if (!configure_policies(config, child, error))
        return false;
    child_send(child, CONTROL_START, 0, NULL, -1);
    return true;
}
