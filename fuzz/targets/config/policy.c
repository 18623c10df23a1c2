/* A policy file is refused with a message, or reaches the child processes unchanged. */
#include <unistd.h>

#include "cli/advice/warnings.h"
#include "config/preset.h"
#include "fuzz/fuzz.h"
#include "ipc/policy_file.h"
#include "lib/base/file.h"
#include "policy/rule_index.h"
#include "policy/rule_tunnels.h"

static struct policy *encode_and_decode(const struct policy *policy)
{
    struct buffer encoded = {0};
    struct error error;
    policy_file_write(policy, (struct slice){0}, &encoded);
    int file = memory_file("policy", buffer_slice(&encoded), &error);
    struct policy *decoded = policy_file_read(file, &error);
    PROPERTY(decoded);
    close(file);
    buffer_free(&encoded);
    return decoded;
}

static void check_same(const struct policy *a, const struct policy *b)
{
    PROPERTY(a->secret_count == b->secret_count);
    for (size_t i = 0; i < a->secret_count; i++)
        PROPERTY(slice_equal(a->secrets[i].placeholder, b->secrets[i].placeholder));

    const struct rule *other = b->index->first_written;
    for (const struct rule *rule = a->index->first_written; rule; rule = rule->next_written) {
        PROPERTY(other && slice_equal(rule->text, other->text));
        PROPERTY(rule->effect == other->effect && rule->secret == other->secret);
        other = other->next_written;
    }
    PROPERTY(!other);
}

static void check_invariants(const struct policy *policy)
{
    PROPERTY(policy->secret_count <= POLICY_SECRET_LIMIT);
    for (size_t i = 0; i < policy->secret_count; i++) {
        for (size_t j = 0; j < i; j++)
            PROPERTY(!slice_equal(policy->secrets[i].placeholder, policy->secrets[j].placeholder));
    }
    for (size_t i = 1; i < policy->port_count; i++)
        PROPERTY(policy->ports[i - 1] < policy->ports[i]);
    for (size_t i = 0; i < policy->share_count; i++)
        PROPERTY(policy->shares[i].path[0] == '/');
}

/* A client that looks up a tcp:// host and dials the answer reaches that host. */
static void check_tcp_hosts(const struct policy *policy)
{
    static const struct address gateway = {ADDRESS_IPV4, {127, 0, 1, 1}};
    struct destination found;
    PROPERTY(!policy_find_dialled(policy, &gateway, &(struct endpoint){gateway, 22}, &found));

    struct tcp_host host;
    for (size_t i = 0; policy_tcp_host(policy, &gateway, i, &host); i++) {
        struct slice name = destination_host(&host.destination);
        struct endpoint dialled = {policy_address_of(policy, &gateway, name), 22};
        if (host.destination.address.family != ADDRESS_NONE) {
            PROPERTY(address_equal(&dialled.address, &gateway));
            continue;
        }
        PROPERTY(address_equal(&dialled.address, &host.address));
        PROPERTY(policy_find_dialled(policy, &gateway, &dialled, &found) && found.port == 22);
        /* A rule may name that very address. */
        PROPERTY(slice_equal(destination_host(&found), name) ||
                 address_equal(&found.address, &dialled.address));
    }
    for (size_t i = 0; i < policy->port_count; i++)
        PROPERTY(policy_shares_port(policy, policy->ports[i]) || policy->index->tcp_host_count);
}

static void count_warning(void *count, const char *text)
{
    PROPERTY(strstr(text, ": warning: "));
    ++*(size_t *)count;
}

static void check_advice(const struct policy *policy)
{
    size_t count = 0;
    size_t reported = policy_warn(policy, count_warning, &count);
    PROPERTY(reported == count);
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        bool is_risky = rule->host.kind == HOST_ANY || rule->scheme == SCHEME_HTTP;
        PROPERTY(rule->effect != EFFECT_ALLOW || !is_risky || count > 0);
    }
    struct error error;
    PROPERTY(presets_check_secrets(policy, &error) || strstr(error.message, "keyhole secret set"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct slice stored[] = {SLICE_INIT("GITHUB_TOKEN"), SLICE_INIT("OPENAI_API_KEY")};
    struct policy_source source = {.name = SLICE("fuzz"),
                                   .file = SLICE("fuzz.yaml"),
                                   .text = fuzz_input(data, size),
                                   .folder = SLICE("/policies"),
                                   .home = SLICE("/home/user"),
                                   .stored = stored,
                                   .stored_count = COUNT_OF(stored)};
    struct error error = {0};
    struct policy *policy = policy_parse(&source, &error);
    if (!policy) {
        PROPERTY(error.message[0]);
        return 0;
    }
    struct policy *decoded = encode_and_decode(policy);
    check_invariants(policy);
    check_same(policy, decoded);
    check_tcp_hosts(decoded);
    check_advice(policy);
    policy_free(decoded);
    policy_free(policy);
    return 0;
}
