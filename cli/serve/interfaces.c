#include "cli/serve/interfaces.h"

#include <sys/socket.h>

#include "cli/policy_options.h"
#include "policy/rule_index.h"
#include "policy/rule_tunnels.h"
#include "sandbox/network/drift.h"
#include "sandbox/network/gateway.h"
#include "sandbox/network/interface/diversion.h"
#include "sandbox/network/interface/interface.h"

static bool add(struct interfaces *interfaces, const char *name, const char *policy,
                struct error *error)
{
    if (!interface_check_name(name, error) ||
        (policy && !policy_check_name(slice_of(policy), error)))
        return false;
    if (interfaces->count == INTERFACE_LIMIT)
        return error_set(error, "at most %d interfaces may be given", INTERFACE_LIMIT);
    for (size_t i = 0; i < interfaces->count; i++) {
        if (strcmp(interfaces->each[i].name, name) == 0)
            return error_set(error, "%s is given twice; an interface has one policy", name);
    }
    struct guarded_interface *interface = &interfaces->each[interfaces->count++];
    REQUIRE(strlen(name) < sizeof interface->name);
    memcpy(interface->name, name, strlen(name) + 1);
    interface->policy = policy;
    return true;
}

bool interfaces_take(struct interfaces *interfaces, struct arguments *arguments)
{
    const char *value = NULL;
    if (!arguments_value(arguments, "--gateway", &value))
        return false;
    size_t length = strcspn(value, "=");
    SCOPED_STRING name = format_string("%.*s", (int)length, value);
    struct error error;
    if (!add(interfaces, name, value[length] ? value + length + 1 : NULL, &error))
        arguments_fail(arguments, "--gateway: %s", error.message);
    return true;
}

void interfaces_check(struct interfaces *interfaces, bool has_folder,
                      const struct arguments *arguments)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        struct guarded_interface *interface = &interfaces->each[i];
        if (interface->policy && !has_folder)
            arguments_fail(arguments, "--gateway %s=%s needs --policies", interface->name,
                           interface->policy);
        if (!interface->policy && has_folder)
            interface->policy = interface->name;
    }
}

/* Null if the set lacks it. */
static const struct loaded_policy *find_policy(const struct guarded_interface *interface,
                                               const struct policy_set *policies)
{
    REQUIRE(policies->each);
    for (size_t i = 0; i < policies->count; i++) {
        if (!interface->policy || slice_is(policies->each[i].source.name, interface->policy))
            return &policies->each[i];
    }
    return NULL;
}

static bool check_policy(const struct guarded_interface *interface,
                         const struct loaded_policy *loaded, struct error *error)
{
    return gateway_check_policy(loaded->policy, error) ||
           (interface->policy && error_wrap(error, "%s", loaded->source.file.data));
}

bool interfaces_bind(struct interfaces *interfaces, const struct policy_set *policies,
                     struct error *error)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct guarded_interface *interface = &interfaces->each[i];
        interfaces->gates[i].policy = find_policy(interface, policies);
        if (!interfaces->gates[i].policy)
            return error_set(error,
                             "--gateway %s: the folder has no %s.yaml; add it, or name another "
                             "policy with --gateway %s=POLICY",
                             interface->name, interface->policy, interface->name);
        interfaces->gates[i].sandbox = interface->policy ? interface->name : NULL;
    }
    return true;
}

static bool divert(struct guarded_interface *interface, struct gate_plan *gate, struct error *error)
{
    if (!check_policy(interface, gate->policy, error))
        return false;
    struct diversion *diversion = interface->diversion = diversion_start(interface->name, error);
    if (!diversion)
        return false;
    gate->traffic = diversion->traffic.descriptor;
    gate->traffic_ipv6 = diversion->traffic_ipv6.descriptor;
    gate->dns_udp = diversion->dns_udp.descriptor;
    gate->dns_tcp = diversion->dns_tcp.descriptor;
    return true;
}

bool interfaces_open(struct interfaces *interfaces, struct supervisor_options *options,
                     struct error *error)
{
    if (interfaces->count == 0)
        return true;
    for (size_t i = 0; i < interfaces->count; i++) {
        if (!divert(&interfaces->each[i], &interfaces->gates[i], error))
            return false;
    }
    options->gateway = gateway_address;
    options->gates = interfaces->gates;
    options->gate_count = interfaces->count;
    return diversions_give_up_capabilities(error);
}

/* Adds a sentence for each rule whose host no packet from a guest can bring to us. */
static void list_unreachable(const char *name, const struct gate_plan *gate,
                             const struct policy *policy, struct words *caveats)
{
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        struct destination host;
        if (rule->host.kind != HOST_EXACT || !rule_opened_port(rule) ||
            destination_parse(SCHEME_TCP, rule->host.name, &host))
            continue;
        struct address address = destination_fixed_address(&host);
        if (address_is_loopback(&address))
            words_add_format(caveats,
                             "guests of %s cannot reach %s, which is their own loopback; "
                             "allow a name that leads there",
                             name, host.host);
        else if (address.family == ADDRESS_IPV6 && gate->traffic_ipv6 < 0)
            words_add_format(caveats,
                             "guests of %s cannot reach %s; give %s an IPv6 address that "
                             "is not link-local, and restart",
                             name, host.host, name);
    }
}

void interfaces_announce(const struct interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const char *name = interfaces->each[i].name;
        const char *policy = interfaces->each[i].policy;
        report("the gateway for %s%s%s, until `keyhole gateway remove %s`", name,
               policy ? " with the policy " : "", policy ? policy : "", name);
        struct words caveats = {0};
        list_unreachable(name, &interfaces->gates[i], interfaces->gates[i].policy->policy,
                         &caveats);
        words_sort(&caveats);
        words_report("", &caveats);
    }
}

bool interfaces_review(const struct interfaces *interfaces, const struct policy_set *policies,
                       struct words *caveats, struct error *error)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct guarded_interface *interface = &interfaces->each[i];
        const struct loaded_policy *next = find_policy(interface, policies);
        if (next && !check_policy(interface, next, error))
            return false;
        if (next) {
            drift_in_gateway(interfaces->gates[i].policy->policy, next->policy, caveats);
            list_unreachable(interface->name, &interfaces->gates[i], next->policy, caveats);
        } else {
            words_add_format(caveats, "%s.yaml has gone, so everything from %s is refused",
                             interface->policy, interface->name);
        }
    }
    return true;
}

void interfaces_stop_listening(const struct interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        (void)shutdown(interfaces->gates[i].traffic, SHUT_RD);
        if (interfaces->gates[i].traffic_ipv6 >= 0)
            (void)shutdown(interfaces->gates[i].traffic_ipv6, SHUT_RD);
    }
}

void interfaces_close(struct interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++)
        diversion_free(interfaces->each[i].diversion);
    interfaces->count = 0;
}
