#include "supervisor/gates.h"

#include <stdlib.h>

#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "policy/rule_tunnels.h"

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

static void send_listeners(const struct gate_plan *gate, struct child *proxy)
{
    child_send(proxy, CONTROL_LISTENER, LISTENER_DIVERTED, NULL, gate->traffic);
    if (gate->traffic_ipv6 >= 0)
        child_send(proxy, CONTROL_LISTENER, LISTENER_DIVERTED, NULL, gate->traffic_ipv6);
    child_send(proxy, CONTROL_LISTENER, LISTENER_DNS_UDP, NULL, gate->dns_udp);
    child_send(proxy, CONTROL_LISTENER, LISTENER_DNS_TCP, NULL, gate->dns_tcp);
}

bool gates_configure(const struct supervisor_options *options, struct child *process, bool is_proxy,
                     struct error *error)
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
            send_listeners(gate, process);
    }
    return true;
}
