#include "sandbox/drift.h"

#include "config/decision.h"
#include "config/rule_tunnels.h"
#include "lib/base/buffer.h"
#include "sandbox/gateway.h"

PRINTF_LIKE(2, 3) static void add(struct words *caveats, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    words_add(caveats, buffer_slice(&text));
    buffer_free(&text);
}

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
            add(caveats, "tcp://%.*s has no address in the sandbox until a restart",
                SLICE_PRINT(name));
    }
}

static void compare_port(const struct policy *first, const struct policy *next, uint16_t port,
                         struct words *caveats)
{
    if (port == scheme_default_port(SCHEME_HTTP) || port == scheme_default_port(SCHEME_HTTPS))
        return;
    if (policy_shares_port(next, port) && !policy_shares_port(first, port))
        add(caveats, "port %u stays closed in the sandbox until a restart", port);
    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(first, &gateway_address, i, &host); i++) {
        host.destination.port = port;
        if (policy_names_destination(next, &host.destination) &&
            !policy_names_destination(first, &host.destination))
            add(caveats, "port %u of %.*s stays closed in the sandbox until a restart", port,
                SLICE_PRINT(destination_host(&host.destination)));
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
            add(caveats, "%s %s shared %s until a restart", share->path, verb,
                share->writable ? "writable" : "read-only");
    }
}

void drift_in_sandbox(const struct policy *first, const struct policy *next, struct words *caveats)
{
    list_missing_shares(first, next, "is still", caveats);
    list_missing_shares(next, first, "is not", caveats);
    drift_in_gateway(first, next, caveats);
    for (size_t i = 0; i < next->port_count; i++)
        compare_port(first, next, next->ports[i], caveats);
    for (size_t i = 0; i < next->variable_count; i++) {
        if (!has_variable(first->variables, first->variable_count, &next->variables[i]))
            add(caveats, "the command does not get the new $%.*s until a restart",
                SLICE_PRINT(next->variables[i].name));
    }
    for (size_t i = 0; i < next->file_count; i++) {
        if (!has_variable(first->files, first->file_count, &next->files[i]))
            add(caveats, "the command does not get the new file %.*s until a restart",
                SLICE_PRINT(next->files[i].name));
    }
}
