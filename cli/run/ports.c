#include "cli/run/ports.h"

#include <stdlib.h>

#include "cli/policy_options.h"
#include "config/port_text.h"
#include "supervisor/audit_log.h"

static void want(struct ports *ports, struct port_mapping mapping)
{
    ports->wanted = resize_array(ports->wanted, ports->wanted_count + 1, sizeof mapping);
    ports->wanted[ports->wanted_count++] = mapping;
}

bool ports_take(struct ports *ports, struct policy_options *policy, struct arguments *arguments)
{
    const char *value = NULL;
    struct error error;
    struct port_mapping mapping;
    if (arguments_value(arguments, "--publish", &value)) {
        if (!port_mapping_parse(slice_of(value), &mapping, &error))
            arguments_fail(arguments, "--publish \"%s\": %s", value, error.message);
        want(ports, mapping);
    } else if (arguments_value(arguments, "--host-port", &value)) {
        struct words *rules = &ports->host_port_rules;
        if (!port_parse(slice_of(value), &mapping.port, &error))
            arguments_fail(arguments, "--host-port \"%s\": %s", value, error.message);
        words_add_format(rules, HOST_PORT_RULE, mapping.port);
        policy_options_allow(policy, rules->items[rules->count - 1]);
    }
    return value != NULL;
}

static struct audit_action describe(const struct ports *ports,
                                    const struct publish_request *request, const char *detail)
{
    return (struct audit_action){"publish", slice_of(ports->name), slice_of(detail),
                                 request->is_closing ? "closed" : "opened", .by = request->by};
}

static bool open_port(struct ports *ports, const struct publish_request *request,
                      const char *detail, struct error *error)
{
    size_t count = 0;
    const struct listener *sockets = sandbox_sockets(ports->sandbox, &count);
    struct published_port *port =
        published_add(&ports->published, request->mapping, sockets, count, error);
    struct audit_action action = describe(ports, request, detail);
    if (port && audit_log_try_action(ports->log, &action, error)) {
        sandbox_publish(ports->sandbox, request->mapping.port);
        return true;
    }
    if (port)
        published_remove(&ports->published, port);
    return error_wrap(error, "cannot publish port %u", request->mapping.port);
}

bool ports_change(struct ports *ports, const struct publish_request *request, struct error *error)
{
    struct port_mapping mapping = request->mapping;
    struct published_port *port = published_find(&ports->published, mapping.host_port);
    SCOPED_STRING detail =
        format_string("%u:%u", mapping.host_port, port ? port->mapping.port : mapping.port);
    if (!port)
        return request->is_closing ? error_set(error, "port %u is not published", mapping.host_port)
                                   : open_port(ports, request, detail, error);
    if (!request->is_closing)
        return port->mapping.port == mapping.port ||
               error_set(error, "port %u already leads to the sandbox's port %u", mapping.host_port,
                         port->mapping.port);
    published_remove(&ports->published, port);
    struct audit_action action = describe(ports, request, detail);
    audit_log_action(ports->log, &action);
    return true;
}

bool ports_open(struct ports *ports, struct sandbox *sandbox, struct supervisor *supervisor,
                const struct supervisor_options *options, struct error *error)
{
    ports->sandbox = sandbox;
    ports->log = supervisor_log(supervisor);
    ports->name = options->sandbox;
    const struct policy *policy = options->policies.each->policy;
    for (size_t i = 0; i < policy->published_count; i++)
        want(ports, policy->published[i]);
    for (size_t i = 0; i < ports->wanted_count; i++) {
        if (!ports_change(ports, &(struct publish_request){.mapping = ports->wanted[i]}, error))
            return false;
    }
    return true;
}

void ports_close(struct ports *ports)
{
    published_close(&ports->published);
}

void ports_free(struct ports *ports)
{
    free(ports->wanted);
    words_free(&ports->host_port_rules);
}
