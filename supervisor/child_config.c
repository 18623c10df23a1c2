#include "supervisor/child_config.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "policy/rule_tunnels.h"
#include "supervisor/memory_limit.h"

static void send_ranges(struct child *proxy, enum control_type type, const struct ranges *ranges)
{
    for (size_t next = 0; next < ranges->count;) {
        struct buffer text = {0};
        ranges_write(ranges, &next, &text);
        child_send(proxy, type, 0, buffer_string(&text), -1);
        buffer_free(&text);
    }
}

void child_config_send_authority(const struct authority_files *files, struct child *ca)
{
    child_send(ca, CONTROL_AUTHORITY_KEY, files->is_unchecked, NULL, files->key);
    child_send(ca, CONTROL_AUTHORITY_CERTIFICATE, files->is_supplied, NULL, files->certificate);
}

void child_config_send_port_identity(const struct supervisor_options *options, struct child *proxy)
{
    const int *identity = options->port_identity;
    if (identity)
        child_send(proxy, CONTROL_PORT_IDENTITY, 0, NULL, *identity);
}

/* Leaves `file` alone for a policy whose hosts all have the gateway's address. */
static bool write_addresses(const struct loaded_policy *loaded, const struct address *gateway,
                            int *file, struct error *error)
{
    struct tcp_host host;
    if (!policy_tcp_host(loaded->policy, gateway, 0, &host))
        return true;
    struct buffer encoded = {0};
    policy_file_write(loaded->policy, (struct slice){0}, &encoded);
    *file = memory_file("policy", buffer_slice(&encoded), error);
    buffer_free(&encoded);
    return *file >= 0;
}

static bool configure_proxy(const struct supervisor_options *options, struct child *child,
                            struct error *error)
{
    if (options->gateway.family != ADDRESS_NONE) {
        char text[ADDRESS_TEXT_SIZE];
        int file = -1;
        if (!write_addresses(options->policies.each, &options->gateway, &file, error))
            return false;
        child_send(child, CONTROL_GATEWAY, 0, address_format(&options->gateway, text).data, file);
        descriptor_close(&file);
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
    return true;
}

/* What the proxy, the broker and sessions all get. */
static bool configure_workers(const struct child_config *config, struct child *child,
                              const char *sandbox, struct error *error)
{
    const struct supervisor_options *options = config->options;
    bool has_secrets = child->kind != CHILD_PROXY;
    unsigned workers = child_is_session(child->kind) ? 1 : options->workers;
    child_send(child, CONTROL_SANDBOX, 0, sandbox, -1);
    child_send(child, CONTROL_TENANTS, options->tenant_connections, NULL, -1);
    size_t memory =
        options->memory ? options->memory : memory_default("/proc/self/cgroup", "/sys/fs/cgroup");
    child_send(child, CONTROL_MEMORY, (uint32_t)(memory >> 20), NULL, -1);
    for (unsigned i = 0; i < workers; i++) {
        int feed[2];
        if (!child_make_pair(SOCK_STREAM, feed, error))
            return false;
        audit_log_add_feed(config->log, feed[0], has_secrets);
        child_send(child, CONTROL_WORKER, 0, NULL, feed[1]);
        descriptor_close(&feed[1]);
        if (!child_make_pair(SOCK_STREAM, feed, error))
            return false;
        approvals_add_feed(config->approvals, feed[0], has_secrets);
        child_send(child, CONTROL_APPROVAL_REQUESTS, i, NULL, feed[1]);
        descriptor_close(&feed[1]);
    }
    if (child->kind == CHILD_BROKER && options->login_output)
        child_send(child, CONTROL_LOGIN_OUTPUT, 0, NULL, *options->login_output);
    if (config->verifier >= 0)
        child_send(child, CONTROL_VERIFIER, 0, NULL, config->verifier);
    return true;
}

static void send_gate_listeners(const struct gate_plan *gate, struct child *proxy)
{
    child_send(proxy, CONTROL_LISTENER, LISTENER_DIVERTED, NULL, gate->traffic);
    if (gate->traffic_ipv6 >= 0)
        child_send(proxy, CONTROL_LISTENER, LISTENER_DIVERTED, NULL, gate->traffic_ipv6);
    child_send(proxy, CONTROL_LISTENER, LISTENER_DNS_UDP, NULL, gate->dns_udp);
    child_send(proxy, CONTROL_LISTENER, LISTENER_DNS_TCP, NULL, gate->dns_tcp);
}

/* After all other listeners, since the proxy gives a listener to the latest gate: worker/gate.h. */
static bool configure_gates(const struct supervisor_options *options, struct child *process,
                            bool is_proxy, struct error *error)
{
    for (size_t i = 0; i < options->gate_count; i++) {
        const struct gate_plan *gate = &options->gates[i];
        int file = -1;
        if (is_proxy && !write_addresses(gate->policy, &options->gateway, &file, error))
            return false;
        char *text = gate->sandbox
                         ? format_string("%s=%s", gate->sandbox, gate->policy->source.name.data)
                         : format_string("%s=", options->sandbox);
        child_send(process, CONTROL_GATE, 0, text, file);
        free(text);
        descriptor_close(&file);
        if (is_proxy)
            send_gate_listeners(gate, process);
    }
    return true;
}

static bool configure_connector(const struct child_config *config, struct child *connector,
                                struct error *error)
{
    int approved = approvals_open_channel(config->approvals, error);
    if (approved < 0)
        return false;
    child_send(connector, CONTROL_APPROVED_HOSTS, 0, NULL, approved);
    return true;
}

static bool configure_policies(const struct child_config *config, struct child *child,
                               struct error *error)
{
    const struct supervisor_options *options = config->options;

    if (!(child->kind == CHILD_CONNECTOR
              ? configure_connector(config, child, error)
              : configure_workers(config, child, options->sandbox, error)))
        return false;
    policy_registry_stage(config->registry, SELECT_IN_FORCE, child);
    policy_registry_commit(config->registry, child);
    if (child->kind == CHILD_PROXY && !configure_proxy(options, child, error))
        return false;
    return child->kind == CHILD_CONNECTOR ||
           configure_gates(options, child, child->kind == CHILD_PROXY, error);
}

bool child_config_send(const struct child_config *config, struct child *child, struct error *error)
{
    if (child->kind == CHILD_CA)
        child_config_send_authority(config->options->authority, child);
    else if (!configure_policies(config, child, error))
        return false;
    child_send(child, CONTROL_START, 0, NULL, -1);
    return true;
}

bool child_config_send_session(const struct child_config *config, struct child *child,
                               const char *sandbox, const struct secret_loader *loader,
                               struct error *error)
{
    const struct supervisor_options *options = config->options;
    struct slice policy = loader->policy->name;
    for (size_t i = 0; i < options->gate_count; i++) {
        const struct gate_plan *gate = &options->gates[i];
        if (gate->sandbox ? !slice_equal(gate->policy->source.name, policy)
                          : !policy_registry_is_default(config->registry, loader))
            continue;
        SCOPED_STRING text =
            format_string("%s=%s", gate->sandbox ? gate->sandbox : options->sandbox, policy.data);
        child_send(child, CONTROL_GATE, 0, text, -1);
    }
    return configure_workers(config, child, sandbox, error);
}

/* The channels between children. Each worker of the client has one of each. */
static const struct channel {
    enum child_kind client;
    enum child_kind server;
    enum control_type message;
    int socket_type;
} channels[] = {
    {CHILD_PROXY, CHILD_BROKER, CONTROL_WIRE, SOCK_STREAM},
    {CHILD_PROXY, CHILD_CA, CONTROL_CERTIFICATES, SOCK_SEQPACKET},
    {CHILD_PROXY, CHILD_CONNECTOR, CONTROL_PROXY_CONNECTS, SOCK_SEQPACKET},
    {CHILD_BROKER, CHILD_CONNECTOR, CONTROL_BROKER_CONNECTS, SOCK_SEQPACKET},
};

static bool is_new_pair(const struct child *child, const struct child *one,
                        const struct child *other)
{
    return (child == one || child == other) && one->is_ready && other->is_ready;
}

/* The ids of a wire's exchanges start from our number, so the proxy has no say in the broker's. */
static bool share_channel(const struct channel *channel, struct child *const *children,
                          uint32_t worker, struct error *error)
{
    uint64_t first_id = 0;
    randombytes_buf(&first_id, sizeof first_id);
    char *text = channel->message == CONTROL_WIRE ? format_string("%" PRIu64, first_id) : NULL;
    bool ok = children_share_pair(children[channel->client], children[channel->server], 0,
                                  channel->message, worker, text, channel->socket_type, error);
    free(text);
    return ok;
}

bool child_config_join(struct policy_registry *registry, const struct child *child,
                       unsigned workers, struct error *error)
{
    struct child *const *children = registry->children;
    if (is_new_pair(child, children[CHILD_CONNECTOR], children[CHILD_BROKER]) &&
        !policy_registry_share_logins(registry, SELECT_IN_FORCE, error))
        return false;
    for (const struct channel *each = channels; each < channels + COUNT_OF(channels); each++) {
        bool is_new = is_new_pair(child, children[each->client], children[each->server]);
        for (uint32_t worker = 0; is_new && worker < workers; worker++) {
            if (!share_channel(each, children, worker, error))
                return false;
        }
    }
    return true;
}
