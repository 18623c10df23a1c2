#include "sandbox/network/drift.h"

#include "policy/decision.h"
#include "policy/rule_tunnels.h"
#include "sandbox/network/gateway.h"
#include "sandbox/network/literals.h"

static bool has_tcp_host(const struct policy *policy, struct slice name)
{
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(policy, &gateway_address, i, &host); i++) {
        if (slice_equal(destination_host(&host.destination), name))
            return true;
    }
    return false;
}

void drift_in_gateway(const struct policy *first, const struct policy *next, struct words *caveats)
{
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(next, &gateway_address, i, &host); i++) {
        struct slice name = destination_host(&host.destination);
        if (!has_tcp_host(first, name))
            words_add_format(caveats, "tcp://%.*s has no address in the sandbox until a restart",
                             SLICE_PRINT(name));
    }
}

static void compare_port(const struct policy *first, const struct policy *next, uint16_t port,
                         struct words *caveats)
{
    if (port_is_web(port))
        return;
    if (policy_shares_port(next, port) && !policy_shares_port(first, port))
        words_add_format(caveats, "port %u stays closed in the sandbox until a restart", port);
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(first, &gateway_address, i, &host); i++) {
        host.destination.port = port;
        if (destination_fixed_address(&host.destination).family == ADDRESS_NONE &&
            policy_names_destination(next, &host.destination) &&
            !policy_names_destination(first, &host.destination))
            words_add_format(caveats, "port %u of %.*s stays closed in the sandbox until a restart",
                             port, SLICE_PRINT(destination_host(&host.destination)));
    }
}

static void compare_literals(const struct policy *first, const struct policy *next,
                             struct words *caveats)
{
    SCOPED(literals_free) struct literals open = literals_find(first);
    SCOPED(literals_free) struct literals wanted = literals_find(next);
    for (size_t i = 0; i < wanted.count; i++) {
        struct destination host;
        destination_from_endpoint(SCHEME_TCP, &wanted.items[i], &host);
        if (!literals_contain(&open, &wanted.items[i]))
            words_add_format(caveats, "port %u of %s stays closed in the sandbox until a restart",
                             host.port, host.host);
    }
}

static bool has_variable(const struct variable *list, size_t count, const struct variable *wanted)
{
    for (size_t i = 0; i < count; i++) {
        if (slice_equal(list[i].name, wanted->name) && slice_equal(list[i].value, wanted->value))
            return true;
    }
    return false;
}

static bool has_share(const struct policy *policy, const struct share *wanted)
{
    for (size_t i = 0; i < policy->share_count; i++) {
        const struct share *share = &policy->shares[i];
        if (share->writable == wanted->writable && strcmp(share->path, wanted->path) == 0)
            return true;
    }
    return false;
}

static void list_missing_shares(const struct policy *from, const struct policy *in,
                                const char *verb, struct words *caveats)
{
    for (size_t i = 0; i < from->share_count; i++) {
        const struct share *share = &from->shares[i];
        if (!has_share(in, share))
            words_add_format(caveats, "%s %s shared %s until a restart", share->path, verb,
                             share->writable ? "writable" : "read-only");
    }
}

static bool are_same(const char *const *a, const char *const *b)
{
    for (; a && b && *a && *b && strcmp(*a, *b) == 0; a++)
        b++;
    return !(a && *a) && !(b && *b);
}

static bool publish_same_ports(const struct policy *a, const struct policy *b)
{
    return slice_equal(slice_bytes(a->published, a->published_count * sizeof *a->published),
                       slice_bytes(b->published, b->published_count * sizeof *b->published));
}

void drift_in_sandbox(const struct policy *first, const struct policy *next, struct words *caveats)
{
    list_missing_shares(first, next, "is still", caveats);
    list_missing_shares(next, first, "is not", caveats);
    if (!are_same(first->hide, next->hide) || !are_same(first->reveal, next->reveal) ||
        first->is_reviewed != next->is_reviewed)
        WORDS_ADD(caveats, "sandbox.hide, reveal and review stay as they were until a restart");
    if (first->isolation != next->isolation)
        WORDS_ADD(caveats, "sandbox.isolation stays as it was until a restart");
    if (!publish_same_ports(first, next))
        WORDS_ADD(caveats, "sandbox.publish stays as it was until a restart; see keyhole publish");
    if (memcmp(&first->resources, &next->resources, sizeof next->resources) != 0)
        WORDS_ADD(caveats, "sandbox.memory, processes and cpus stay as they were until a restart");
    drift_in_gateway(first, next, caveats);
    for (size_t i = 0; i < next->port_count; i++)
        compare_port(first, next, next->ports[i], caveats);
    compare_literals(first, next, caveats);
    for (size_t i = 0; i < next->variable_count; i++) {
        if (!has_variable(first->variables, first->variable_count, &next->variables[i]))
            words_add_format(caveats, "the command does not get the new $%.*s until a restart",
                             SLICE_PRINT(next->variables[i].name));
    }
    for (size_t i = 0; i < next->file_count; i++) {
        if (!has_variable(first->files, first->file_count, &next->files[i]))
            words_add_format(caveats, "the command does not get the new file %.*s until a restart",
                             SLICE_PRINT(next->files[i].name));
    }
}
