#include "sandbox/network/gateway.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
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

static bool enable(int descriptor, int level, int option)
{
    return setsockopt(descriptor, level, option, &(int){1}, sizeof(int)) == 0;
}

static bool bind_to(int descriptor, const struct address *address, uint16_t port)
{
    if (address->family == ADDRESS_IPV4) {
        struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&local.sin_addr, address->bytes, sizeof local.sin_addr);
        return bind(descriptor, (struct sockaddr *)&local, sizeof local) == 0;
    }
    struct sockaddr_in6 local = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&local.sin6_addr, address->bytes, sizeof local.sin6_addr);
    /* For IPv6, a local route is not enough to bind an address. */
    return enable(descriptor, IPPROTO_IPV6, IPV6_V6ONLY) &&
           enable(descriptor, IPPROTO_IP, IP_FREEBIND) &&
           bind(descriptor, (struct sockaddr *)&local, sizeof local) == 0;
}

static bool hand_out(int channel, enum gateway_socket_kind kind, const struct address *address,
                     uint16_t port, struct error *error)
{
    int family = address->family == ADDRESS_IPV4 ? AF_INET : AF_INET6;
    int type = kind == GATEWAY_DNS_UDP ? SOCK_DGRAM : SOCK_STREAM;
    int descriptor = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = descriptor >= 0 && bind_to(descriptor, address, port);
    if (ok && type == SOCK_STREAM)
        ok = enable(descriptor, IPPROTO_TCP, TCP_NODELAY) && listen(descriptor, SOMAXCONN) == 0;
    ok = (ok && channel_send(channel, NOTE_SOCKET, (int)kind, descriptor)) ||
         error_system(error, "cannot listen on port %u of the sandbox", port);
    descriptor_close(&descriptor);
    return ok;
}

/* On every address, so that a request to an IP literal gets a reason and a line in the log. */
static bool hand_out_everywhere(int channel, uint16_t port, bool has_ipv6, struct error *error)
{
    return hand_out(channel, GATEWAY_TRAFFIC, &any_ipv4, port, error) &&
           (!has_ipv6 || hand_out(channel, GATEWAY_TRAFFIC, &any_ipv6, port, error));
}

/* On the gateway's address only, which leaves the same ports of localhost to the command. */
static bool hand_out_policy_ports(int channel, const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = policy->ports[i];
        if (port != PORT_HTTP && port != PORT_HTTPS && policy_shares_port(policy, port) &&
            !hand_out(channel, GATEWAY_TRAFFIC, &gateway_address, port, error))
            return false;
    }
    return true;
}

/* Every port that is allowed for the host, since its name leads to no other address. */
static bool hand_out_host_ports(int channel, const struct policy *policy, struct tcp_host *host,
                                struct error *error)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        uint16_t port = host->destination.port = policy->ports[i];
        if (port != PORT_HTTP && port != PORT_HTTPS &&
            policy_names_destination(policy, &host->destination) &&
            !hand_out(channel, GATEWAY_TRAFFIC, &host->address, port, error))
            return false;
    }
    return true;
}

static bool hand_out_tcp_names(int channel, const struct policy *policy, struct error *error)
{
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(policy, &gateway_address, i, &host); i++) {
        if (host.destination.address.family == ADDRESS_NONE &&
            !hand_out_host_ports(channel, policy, &host, error))
            return false;
    }
    return true;
}

static bool hand_out_literals(int channel, const struct policy *policy, bool has_ipv6,
                              struct error *error)
{
    struct literals literals = literals_find(policy);
    bool ok = true;
    for (size_t i = 0; ok && i < literals.count; i++) {
        const struct endpoint *literal = &literals.items[i];
        /* A rule may name one of the stub's addresses, where we listen already. */
        ok = (literal->address.family == ADDRESS_IPV6 && !has_ipv6) ||
             hand_out(channel, GATEWAY_TRAFFIC, &literal->address, literal->port, error) ||
             errno == EADDRINUSE;
    }
    literals_free(&literals);
    return ok;
}

static bool hand_out_resets(int channel, enum address_family family, struct error *error)
{
    int descriptor = resets_open(family);
    bool ok = (descriptor >= 0 && channel_send(channel, NOTE_SOCKET, GATEWAY_RESETS, descriptor)) ||
              error_system(error, "cannot open the raw socket that logs refused connections");
    descriptor_close(&descriptor);
    return ok;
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
           hand_out(channel, GATEWAY_DNS_UDP, &gateway_address, PORT_DNS, error) &&
           hand_out(channel, GATEWAY_DNS_TCP, &gateway_address, PORT_DNS, error) &&
           hand_out_everywhere(channel, PORT_HTTP, has_ipv6, error) &&
           hand_out_everywhere(channel, PORT_HTTPS, has_ipv6, error) &&
           hand_out_policy_ports(channel, policy, error) &&
           hand_out_tcp_names(channel, policy, error) &&
           hand_out_literals(channel, policy, has_ipv6, error) &&
           hand_out_resets(channel, ADDRESS_IPV4, error) &&
           (!has_ipv6 || hand_out_resets(channel, ADDRESS_IPV6, error));
}
