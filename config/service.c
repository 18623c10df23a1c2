#include "config/service.h"

#include "config/preset.h"
#include "config/secret_draft.h"
#include "lib/base/reader.h"
#include "policy/rule_tunnels.h"
#include "policy/upstream_proxy.h"

#define LABEL "keyhole-settings 1\n"

enum {
    LIST_LIMIT = 256,
    AUTHORITY_LIMIT = 64 * 1024,
    VALUE_LIMIT = 64 * 1024,
    NAME_LIMIT = 512,
};

static const struct position flag = {.file = "--via"};

static void write_variables(const struct variable *list, size_t count, struct buffer *settings)
{
    buffer_put_u32(settings, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(settings, list[i].name);
        buffer_put_string(settings, list[i].value);
    }
}

static void write_ports(const struct policy *policy, struct buffer *settings)
{
    SCOPED(buffer_free) struct buffer ports = {0};
    for (size_t i = 0; i < policy->port_count; i++) {
        if (policy_shares_port(policy, policy->ports[i]))
            buffer_put_u16(&ports, policy->ports[i]);
    }
    buffer_put_u32(settings, (uint32_t)(buffer_length(&ports) / sizeof(uint16_t)));
    buffer_append(settings, buffer_slice(&ports));
}

static void write_tcp_hosts(const struct policy *policy, struct buffer *settings)
{
    SCOPED(buffer_free) struct buffer hosts = {0};
    uint32_t count = 0;
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        if (!rule_opens_tunnel(rule) || rule->scheme != SCHEME_TCP)
            continue;
        buffer_put_string(&hosts, rule->host.name);
        buffer_put_u16(&hosts, rule->port);
        count++;
    }
    buffer_put_u32(settings, count);
    buffer_append(settings, buffer_slice(&hosts));
}

void service_settings_write(const struct policy *policy, struct slice authority,
                            struct buffer *settings)
{
    buffer_append(settings, SLICE(LABEL));
    buffer_put_string(settings, authority);
    write_ports(policy, settings);
    write_tcp_hosts(policy, settings);
    write_variables(policy->variables, policy->variable_count, settings);
    write_variables(policy->files, policy->file_count, settings);
}

static struct slice read_authority(struct reader *reader)
{
    bool is_known = slice_is(reader_bytes(reader, strlen(LABEL)), LABEL);
    struct slice pem = reader_string(reader);
    bool ok = is_known && pem.length <= AUTHORITY_LIMIT && slice_is_alphanumeric(pem, "+/=- \n");
    return ok ? pem : (struct slice){0};
}

struct slice service_settings_authority(struct slice settings)
{
    struct reader reader = reader_of(settings);
    return read_authority(&reader);
}

static bool allow(struct policy_draft *draft, const char *text, struct error *error)
{
    return draft_add_rule(draft, slice_of(text), EFFECT_ALLOW, flag, error) != NULL;
}

/* The service judges the hosts, so TLS goes to it undecrypted. */
static bool open_port(struct policy_draft *draft, unsigned port, struct error *error)
{
    struct arena *arena = &draft->policy->arena;
    return allow(draft, arena_format(arena, "tls://*:%u", port), error) &&
           allow(draft, arena_format(arena, "http://*:%u", port), error);
}

static bool read_port(struct policy_draft *draft, struct reader *reader, struct error *error)
{
    uint16_t port = reader_u16(reader);
    return (port || error_set(error, "a port is not valid")) &&
           (port_is_web(port) || open_port(draft, port, error));
}

/* A rule that names localhost would open a port of this machine, so it is left out. */
static bool read_tcp_host(struct policy_draft *draft, struct reader *reader, struct error *error)
{
    struct destination host;
    enum refusal refusal = destination_parse(SCHEME_HTTPS, reader_string(reader), &host);
    unsigned port = reader_u16(reader);
    if (refusal || host.port_was_written || !port)
        return error_set(error, "a tcp:// host is not valid");
    struct address fixed = destination_fixed_address(&host);
    return (fixed.family != ADDRESS_NONE && address_is_loopback(&fixed)) ||
           allow(draft, arena_format(&draft->policy->arena, "tcp://%s:%u", host.host, port), error);
}

static bool read_pair(struct policy_draft *draft, struct reader *reader, struct variable *pair,
                      struct error *error)
{
    pair->name = arena_copy(&draft->policy->arena, reader_string(reader));
    pair->value = arena_copy(&draft->policy->arena, reader_string(reader));
    return (pair->value.length <= VALUE_LIMIT && !slice_has(pair->value, '\0')) ||
           error_set(error, "a value is not text of up to %d bytes", VALUE_LIMIT);
}

static bool read_variable(struct policy_draft *draft, struct reader *reader, struct error *error)
{
    struct variable variable;
    if (!read_pair(draft, reader, &variable, error))
        return false;
    /* Package managers take variables whose names hold a registry's URL. */
    if (!variable.name.length || variable.name.length > NAME_LIMIT ||
        !slice_is_alphanumeric(variable.name, "_-./:@[]"))
        return error_set(error, "a variable's name is not valid");
    /* The supervisor searches this machine's folders by it, and tells the sandbox what it finds. */
    if (slice_is(variable.name, "PATH"))
        return error_set(error, "they set PATH, which only this machine may");
    draft_set_variable(draft, variable.name, variable.value);
    return true;
}

static bool read_file(struct policy_draft *draft, struct reader *reader, struct error *error)
{
    struct variable file;
    if (!read_pair(draft, reader, &file, error))
        return false;
    if (!client_file_name_is_valid(file.name))
        return error_set(error, "a file's name is not valid");
    variables_set(&draft->policy->files, &draft->policy->file_count, file.name, file.value);
    return true;
}

static bool read_settings(struct policy_draft *draft, struct slice settings, struct error *error)
{
    static bool (*const lists[])(struct policy_draft *, struct reader *, struct error *) = {
        read_port, read_tcp_host, read_variable, read_file};
    struct reader reader = reader_of(settings);
    if (!read_authority(&reader).length)
        return error_set(error, "they are damaged, or from a newer keyhole");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        uint32_t count = reader_u32(&reader);
        if (count > LIST_LIMIT)
            return error_set(error, "a list has over %d items", LIST_LIMIT);
        while (count--) {
            if (!lists[i](draft, &reader, error))
                return false;
        }
    }
    return reader_done(&reader) || error_set(error, "they are cut short, or too long");
}

/* It would have to be decrypted here, or would be a second way out. */
static bool check_own_files(const struct policy *policy, struct error *error)
{
    const char *what = policy->presets        ? "preset"
                       : policy->secret_count ? "secret"
                       : policy->captures     ? "capture"
                                              : "upstream.proxy";
    struct position position = policy->presets        ? policy->presets->position
                               : policy->secret_count ? policy->secrets->position
                                                      : flag;
    return !(policy->presets || policy->secret_count || policy->captures ||
             policy->upstream_proxy) ||
           error_at(error, position,
                    "with --via the service has the keys and makes the connections, so your own "
                    "policy can have no %s; remove it",
                    what);
}

static void add_upstream_proxy(struct policy *policy, const struct service_source *service)
{
    struct secret *ticket = arena_array(&policy->arena, 1, sizeof *ticket);
    *ticket = (struct secret){
        .name = SLICE("--ticket"),
        .placeholder = SLICE("--ticket: none"), /* an empty one would match "" */
        .source = SOURCE_FILE,
        .file = arena_copy(&policy->arena, slice_of(service->ticket_file)).data,
        .position = flag,
    };
    policy->upstream_proxy = arena_array(&policy->arena, 1, sizeof *policy->upstream_proxy);
    *policy->upstream_proxy =
        (struct upstream_proxy){service->address, .login = ticket, .is_service = true};
}

bool draft_add_service(struct policy_draft *draft, struct error *error)
{
    const struct service_source *service = draft->source->service;
    if (!service)
        return true;
    if (!check_own_files(draft->policy, error))
        return false;
    add_upstream_proxy(draft->policy, service);
    return open_port(draft, scheme_default_port(SCHEME_HTTP), error) &&
           open_port(draft, scheme_default_port(SCHEME_HTTPS), error) &&
           (!service->settings.length || read_settings(draft, service->settings, error) ||
            error_wrap(error, "--via: cannot use the service's settings"));
}
