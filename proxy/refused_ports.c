#include "proxy/refused_ports.h"

#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "policy/decision.h"
#include "policy/rule_tunnels.h"
#include "proxy/reset.h"

enum {
    PACKETS_PER_TURN = 2 * RECORD_BURST,
    PACKET_LIMIT = 128,
};

/* Null if the gate's policy has been removed. */
static const struct policy *policy_of(const struct refused_ports *ports)
{
    const struct worker *worker = ports->proxy->process.workers[0];
    bool is_named = ports->gate && ports->gate->policy.length;
    const struct policy_context *policy_context =
        is_named ? policy_context_named(worker, ports->gate->policy) : worker->policy_context;
    return policy_context ? policy_context->policy : NULL;
}

struct address refused_ports_assign(void *context, struct slice name)
{
    struct refused_ports *ports = context;
    /* Behind a gate, every port of every address comes to us. */
    const struct policy *policy = ports->gate ? NULL : policy_of(ports);
    return dns_names_assign(ports->names, &ports->proxy->gateway, policy, name);
}

static void record_refusal(struct refused_ports *ports, const struct endpoint *dialled)
{
    struct proxy *proxy = ports->proxy;
    struct worker *worker = proxy->process.workers[0];
    const struct policy *policy = policy_of(ports);
    struct audit_record record = {
        .time = audit_clock(),
        .id = worker->next_id++,
        .sandbox = ports->gate ? ports->gate->sandbox : slice_of(proxy->process.sandbox),
        .policy = policy ? policy->name : ports->gate->policy,
        .is_unlisted = !record_budget_take(&ports->budget, dialled, clock_now()),
        .refusal = REFUSAL_NOT_ALLOWED,
        .scheme = SLICE("tcp"),
        .port = dialled->port,
    };
    struct destination destination;
    destination_from_endpoint(SCHEME_TCP, dialled, &destination);
    bool is_named = proxy_find_dialled(proxy, ports->gate, dialled, &destination) ||
                    dns_names_find(ports->names, dialled, &destination);
    if (is_named && policy) {
        struct decision decision = policy_decide_tunnel(policy, &destination, SCHEME_TCP);
        if (decision.refusal == REFUSAL_DENIED) {
            record.refusal = decision.refusal;
            record.rule = decision.rule;
        }
    }
    if (is_named || !dns_names_cover(&proxy->gateway, &dialled->address))
        record.host = destination_host(&destination);
    worker_record(worker, &record);
}

void refused_ports_read(struct refused_ports *ports, int descriptor)
{
    for (int count = 0; count < PACKETS_PER_TURN; count++) {
        char packet[PACKET_LIMIT];
        struct sockaddr_storage source = {0};
        socklen_t source_length = sizeof source;
        ssize_t length = recvfrom(descriptor, packet, sizeof packet, MSG_DONTWAIT,
                                  (struct sockaddr *)&source, &source_length);
        if (length < 0)
            return;
        struct endpoint dialled;
        if (endpoint_from_socket_address((struct sockaddr *)&source, &dialled) &&
            reset_parse(dialled.address.family, slice_bytes(packet, (size_t)length), &dialled.port))
            record_refusal(ports, &dialled);
    }
}

/* The two usual ports are always served, so that a request there gets a reason. */
static bool is_served(const struct refused_ports *ports, const struct endpoint *dialled)
{
    const struct policy *policy = policy_of(ports);
    if (port_is_web(dialled->port))
        return true;
    if (!policy)
        return false;
    struct destination destination;
    if (proxy_find_dialled(ports->proxy, ports->gate, dialled, &destination))
        return policy_names_destination(policy, &destination);
    return policy_shares_port(policy, dialled->port);
}

bool refused_ports_admit(struct refused_ports *ports, int descriptor)
{
    struct endpoint dialled;
    if (socket_original_endpoint(descriptor, &dialled)) {
        if (is_served(ports, &dialled))
            return true;
        record_refusal(ports, &dialled);
    }
    /* If this fails, the client sees an ordinary close. */
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    descriptor_close(&descriptor);
    return false;
}
