#include "sandbox/network/gateway.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "policy/decision.h"
#include "policy/rule_tunnels.h"
#include "sandbox/network/literals.h"
#include "sandbox/network/resets.h"
#include "sandbox/network/routes.h"
#include "sandbox/runner/bubblewrap.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/namespaces.h"

enum {
    PORT_DNS = 53,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

const struct address gateway_address = {ADDRESS_IPV4, {198, 18, 0, 1}};

static const struct address any_ipv4 = {.family = ADDRESS_IPV4};
static const struct address any_ipv6 = {.family = ADDRESS_IPV6};

static bool bind_to(int descriptor, const struct endpoint *endpoint)
{
    struct sockaddr_storage local;
    socklen_t length = endpoint_to_socket_address(endpoint, &local);
    /* For IPv6, a local route is not enough to bind an address. */
    return (local.ss_family == AF_INET ||
            (socket_set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 1) &&
             socket_set_option(descriptor, IPPROTO_IP, IP_FREEBIND, 1))) &&
           bind(descriptor, (struct sockaddr *)&local, length) == 0;
}

static bool listen_at(int channel, enum listener_kind kind, const struct address *address,
                      uint16_t port, struct error *error)
{
    int family = address->family == ADDRESS_IPV4 ? AF_INET : AF_INET6;
    int type = kind == LISTENER_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM;
    SCOPED_DESCRIPTOR descriptor = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = descriptor >= 0 && bind_to(descriptor, &(struct endpoint){*address, port});
    if (ok && type == SOCK_STREAM)
        ok = socket_set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
             listen(descriptor, SOMAXCONN) == 0;
    return (ok && channel_send(channel, NOTE_SOCKET, (int)kind, descriptor)) ||
           error_system(error, "cannot listen on port %u of the sandbox", port);
}

/* On every address, so that a request to an IP literal gets a reason and a line in the log. */
static bool listen_everywhere(int channel, uint16_t port, bool has_ipv6, struct error *error)
{
    return listen_at(channel, LISTENER_TRANSPARENT, &any_ipv4, port, error) &&
           (!has_ipv6 || listen_at(channel, LISTENER_TRANSPARENT, &any_ipv6, port, error));
}

/* On the gateway's address only, which leaves the same ports of localhost to the command. */
static bool listen_on_policy_ports(int channel, const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = policy->ports[i];
        if (!port_is_web(port) && policy_shares_port(policy, port) &&
            !listen_at(channel, LISTENER_TRANSPARENT, &gateway_address, port, error))
            return false;
    }
    return true;
}

/* Every port that is allowed for the host, since its name leads to no other address. */
static bool listen_on_host_ports(int channel, const struct policy *policy, struct tcp_host *host,
                                 struct error *error)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = host->destination.port = policy->ports[i];
        if (!port_is_web(port) && policy_names_destination(policy, &host->destination) &&
            !listen_at(channel, LISTENER_TRANSPARENT, &host->address, port, error))
            return false;
    }
    return true;
}

static bool listen_for_tcp_names(int channel, const struct policy *policy, struct error *error)
{
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(policy, &gateway_address, i, &host); i++) {
        if (host.destination.address.family == ADDRESS_NONE &&
            !listen_on_host_ports(channel, policy, &host, error))
            return false;
    }
    return true;
}

static bool listen_for_literals(int channel, const struct policy *policy, bool has_ipv6,
                                struct error *error)
{
    SCOPED(literals_free) struct literals literals = literals_find(policy);
    bool ok = true;
    for (size_t i = 0; ok && i < literals.count; i++) {
        const struct endpoint *literal = &literals.items[i];
        /* A rule may name one of the stub's addresses, where we listen already. */
        ok = (literal->address.family == ADDRESS_IPV6 && !has_ipv6) ||
             listen_at(channel, LISTENER_TRANSPARENT, &literal->address, literal->port, error) ||
             errno == EADDRINUSE;
    }
    return ok;
}

static bool listen_for_resets(int channel, enum address_family family, struct error *error)
{
    SCOPED_DESCRIPTOR descriptor = resets_open(family);
    return (descriptor >= 0 && channel_send(channel, NOTE_SOCKET, LISTENER_RESETS, descriptor)) ||
           error_system(error, "cannot open the raw socket that logs refused connections");
}

bool gateway_check_policy(const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        if (policy->ports[i] == PORT_DNS)
            return error_set(error, "a rule names port 53, which in a sandbox is its own DNS "
                                    "server; remove the rule");
    }
    return true;
}

bool gateway_enter(const struct policy *policy, int channel, struct error *error)
{
    bool has_ipv6 = false;
    if (!namespaces_enter(CLONE_NEWNET, error) ||
        !routes_make_all_local(&gateway_address, &has_ipv6, error))
        return error_set(error, "%s; " NAMESPACE_ADVICE, error->message);
    return gateway_check_policy(policy, error) &&
           listen_at(channel, LISTENER_DNS_UDP, &gateway_address, PORT_DNS, error) &&
           listen_at(channel, LISTENER_DNS_TCP, &gateway_address, PORT_DNS, error) &&
           listen_everywhere(channel, PORT_HTTP, has_ipv6, error) &&
           listen_everywhere(channel, PORT_HTTPS, has_ipv6, error) &&
           listen_on_policy_ports(channel, policy, error) &&
           listen_for_tcp_names(channel, policy, error) &&
           listen_for_literals(channel, policy, has_ipv6, error) &&
           listen_for_resets(channel, ADDRESS_IPV4, error) &&
           (!has_ipv6 || listen_for_resets(channel, ADDRESS_IPV6, error));
}
