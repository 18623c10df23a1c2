/* What can be added to a policy. The first byte chooses a preset, a later file or a service. */
#include "config/service.h"
#include "fuzz/fuzz.h"
#include "policy/upstream_proxy.h"

static struct slice input;

static bool read_input(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    (void)path;
    (void)error;
    buffer_append(contents, slice_take(input, limit));
    return true;
}

static void check_service(const struct policy *policy)
{
    PROPERTY(upstream_proxy_is_service(policy->upstream_proxy));
    PROPERTY(policy->secret_count == 1 && !policy->share_count);
    for (size_t i = 0; i < policy->file_count; i++) {
        const char *name = policy->files[i].name.data;
        PROPERTY(!strstr(name, "/../") && (name[0] != '/' || strncmp(name, "/etc/", 5) == 0));
    }
}

static void check_secret_stays(const struct policy *policy)
{
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written)
        PROPERTY(!(rule->secret & 1) || slice_is(rule->text, "a.example.com"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = slice_drop(fuzz_input(data, size), 1);
    struct policy_layer layer = {SLICE("later.yaml"), input, SLICE("/later")};
    struct service_source service = {.ticket_file = "/ticket", .settings = input};
    struct policy_source source = {.file = SLICE("first.yaml"), .folder = SLICE("/first")};
    if (size && data[0] == 'S') {
        source.service = &service;
    } else if (size && data[0] == 'L') {
        source.text = SLICE("secrets: {KEY: {to: a.example.com}}");
        source.layers = &layer;
        source.layer_count = 1;
    } else {
        source.text = size && data[0] == 'H' ? SLICE("presets: own.yaml=a.example.com/b")
                                             : SLICE("presets: own.yaml");
        source.read_file = read_input;
    }
    struct error error = {0};
    struct policy *policy = policy_parse(&source, &error);
    PROPERTY(policy || error.message[0]);
    if (policy && source.service)
        check_service(policy);
    if (policy && source.layers)
        check_secret_stays(policy);
    policy_free(policy);
    return 0;
}
