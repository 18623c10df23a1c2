#include "cli/serve/listening.h"

#include <grp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/base/file.h"
#include "lib/net/peer_user.h"
#include "lib/net/reserved_port.h"

#define UNIX_PREFIX "unix:"

static struct port *add_port(struct listening *listening, const struct arguments *arguments,
                             enum port_kind kind, const char *name)
{
    if (listening->port_count == PORT_LIMIT)
        arguments_fail(arguments, "--listen: there may be at most %d sockets", PORT_LIMIT);
    struct port *port = &listening->ports[listening->port_count++];
    *port = (struct port){.kind = kind, .name = name, .descriptor = -1, .mark = -1};
    return port;
}

static void take_port(struct listening *listening, const struct arguments *arguments,
                      const char *value)
{
    struct slice text = slice_of(value);
    struct error error;
    if (slice_is(text, "systemd")) {
        listening->wants_inherited = true;
    } else if (slice_starts_with(text, SLICE(UNIX_PREFIX))) {
        const char *path = value + strlen(UNIX_PREFIX);
        if (path[0] == '\0' || path[0] == '@')
            arguments_fail(arguments, "--listen: unix: needs the path of a file");
        add_port(listening, arguments, PORT_UNIX, value)->file.path = path;
    } else if (!endpoint_parse(text, 0, &add_port(listening, arguments, PORT_TCP, value)->endpoint,
                               &error)) {
        arguments_fail(arguments, "--listen: %s; or unix:PATH, or systemd", error.message);
    }
}

static bool take_range(struct arguments *arguments, const char *flag, struct ranges *ranges)
{
    const char *value = NULL;
    if (!arguments_value(arguments, flag, &value))
        return false;
    if (ranges->count == RANGE_LIMIT)
        arguments_fail(arguments, "%s may be given at most %d times", flag, RANGE_LIMIT);
    struct error error;
    struct address_range *range = &ranges->each[ranges->count++];
    if (!address_range_parse(slice_of(value), range, &error))
        arguments_fail(arguments, "%s: %s", flag, error.message);
    if (address_unmap(&range->first).family != range->first.family)
        arguments_fail(arguments, "%s: write %s as IPv4, which covers mapped addresses too", flag,
                       value);
    return true;
}

static gid_t find_group(const struct arguments *arguments, const char *name)
{
    uint64_t number = 0;
    if (slice_to_number(slice_of(name), NO_GROUP - 1, &number))
        return (gid_t)number;
    const struct group *group = getgrnam(name);
    if (!group)
        arguments_fail(arguments, "--socket-group: there is no group \"%s\"", name);
    return group->gr_gid;
}

bool listening_take(struct listening *listening, struct arguments *arguments)
{
    const char *value = NULL;
    if (arguments_value(arguments, "--listen", &value)) {
        take_port(listening, arguments, value);
    } else if (arguments_value(arguments, "--socket-group", &value)) {
        if (listening->has_group)
            arguments_fail(arguments, "--socket-group is given twice");
        listening->group = find_group(arguments, value);
        listening->has_group = true;
    }
    return value ||
           arguments_once(arguments, "--tls-cert", &listening->identity.certificate_path, "") ||
           arguments_once(arguments, "--tls-key", &listening->identity.key_path, "") ||
           take_range(arguments, "--clients", &listening->admission.clients) ||
           take_range(arguments, "--proxy-protocol", &listening->admission.balancers);
}

static void inherit_ports(struct listening *listening, const struct arguments *arguments)
{
    size_t count = listening->systemd.socket_count;
    if (count == 0 && listening->wants_inherited)
        arguments_fail(arguments, "--listen systemd: no socket was passed to this process");
    if (count > 0 && listening->port_count > 0 && !listening->wants_inherited)
        arguments_fail(arguments, "systemd has passed sockets; add --listen systemd to use them");
    for (size_t i = 0; i < count; i++) {
        struct error error;
        struct port *port = add_port(listening, arguments, PORT_INHERITED, NULL);
        port->descriptor = SYSTEMD_FIRST_DESCRIPTOR + (int)i;
        if (!systemd_adopt(port->descriptor, &port->endpoint, &error))
            arguments_fail(arguments, "%s", error.message);
    }
}

static bool is_tcp(const struct port *port)
{
    return port->endpoint.address.family != ADDRESS_NONE;
}

static const char *describe(const struct port *port, struct buffer *text)
{
    if (port->kind != PORT_INHERITED)
        buffer_append(text, slice_of(port->name));
    else
        buffer_printf(text, "%s from systemd",
                      is_tcp(port) ? endpoint_format(&port->endpoint).text : "a Unix socket");
    return buffer_string(text);
}

static void check_guarded(const struct port *port, const struct arguments *arguments)
{
    if (!is_tcp(port) || address_is_loopback(&port->endpoint.address))
        return;
    static struct buffer text; /* the process ends here */
    arguments_fail(arguments,
                   "--listen: %s is not a loopback address, and anyone who can connect can use the "
                   "secrets; add --tickets or --clients CIDR",
                   describe(port, &text));
}

/* systemd's default mode admits everybody, so that mode does not show what the operator wants. */
static bool is_open_to_all(int descriptor)
{
    struct sockaddr_un address = {0};
    struct stat status;
    return getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address - 1}) <
               0 ||
           stat(address.sun_path, &status) < 0 || (status.st_mode & S_IWOTH);
}

/* Whether nothing else says who may use the port. */
static bool needs_owner(const struct listening *listening, const struct port *port)
{
    if (is_tcp(port))
        return listening->admission.clients.count == 0;
    return port->kind == PORT_INHERITED && is_open_to_all(port->descriptor);
}

void listening_settle(struct listening *listening, const struct arguments *arguments,
                      bool has_tickets)
{
    struct error error;
    if (!systemd_read_environment(&listening->systemd, &error))
        arguments_fail(arguments, "%s", error.message);
    port_identity_check_flags(&listening->identity, arguments);
    inherit_ports(listening, arguments);
    if (listening->port_count == 0)
        take_port(listening, arguments, DEFAULT_LISTEN);

    const struct admission *admission = &listening->admission;
    bool has_tcp = false;
    bool has_file = false;
    for (size_t i = 0; i < listening->port_count; i++) {
        listening->ports[i].is_for_owner =
            !has_tickets && needs_owner(listening, &listening->ports[i]);
        if (listening->ports[i].is_for_owner)
            check_guarded(&listening->ports[i], arguments);
        has_tcp |= is_tcp(&listening->ports[i]);
        has_file |= listening->ports[i].kind == PORT_UNIX;
    }
    if (listening->has_group && !has_file)
        arguments_fail(arguments, "--socket-group needs --listen unix:PATH");
    if (!has_tcp &&
        (admission->clients.count || admission->balancers.count || listening->identity.key_path))
        arguments_fail(arguments,
                       "--clients, --proxy-protocol and --tls-cert need a TCP address in --listen");
}

/* Somebody else's mark will not do: it may not listen, and can go at any time. */
static bool mark_inherited(struct port *port, struct error *error)
{
    if (port->kind != PORT_INHERITED || !is_tcp(port))
        return true;
    port->mark = reserved_port_mark(&port->endpoint);
    return port->mark >= 0 ||
           error_system(error, "cannot reserve %s (see `ss -xap | grep @keyhole`)",
                        endpoint_format(&port->endpoint).text);
}

bool listening_open(struct listening *listening, struct listener *listeners,
                    struct supervisor_options *options, struct error *error)
{
    port_identity_settle(&listening->identity, true);
    if (listening->identity.key_path)
        options->port_identity = &listening->identity.in_force;

    gid_t group = listening->has_group ? listening->group : NO_GROUP;
    for (size_t i = 0; i < listening->port_count; i++) {
        struct port *port = &listening->ports[i];
        if (port->kind == PORT_TCP)
            port->descriptor = reserved_port_listen(&port->endpoint, &port->mark, error);
        else if (port->kind == PORT_UNIX)
            port->descriptor = unix_socket_listen(&port->file, group, error);
        if (port->descriptor < 0 || !mark_inherited(port, error))
            return false;
        if (port->is_for_owner && is_tcp(port) &&
            !peer_user_check_listener(port->descriptor, error))
            return error_set(error,
                             "cannot tell which user a client is: %s; use --tickets, --clients "
                             "or --listen unix:PATH",
                             error->message);
        listeners[options->listener_count++] = (struct listener){
            port->is_for_owner ? LISTENER_OWN_PROXY : LISTENER_PROXY, port->descriptor};
    }
    options->admission = &listening->admission;
    return true;
}

void listening_announce(const struct listening *listening)
{
    for (size_t i = 0; i < listening->port_count; i++) {
        SCOPED(buffer_free) struct buffer text = {0};
        const struct port *port = &listening->ports[i];
        report("listening on %s%s", describe(port, &text),
               is_tcp(port) && listening->identity.key_path ? " with TLS" : "");
    }
    systemd_tell(&listening->systemd, "READY=1");
}

void listening_stop(struct listening *listening)
{
    for (size_t i = 0; i < listening->port_count; i++) {
        struct port *port = &listening->ports[i];
        unix_socket_remove(&port->file);
        if (port->kind == PORT_INHERITED)
            continue;
        (void)shutdown(port->descriptor, SHUT_RD);
        descriptor_close(&port->mark);
    }
}

void listening_close(struct listening *listening)
{
    port_identity_close(&listening->identity);
    for (size_t i = 0; i < listening->port_count; i++) {
        unix_socket_remove(&listening->ports[i].file);
        descriptor_close(&listening->ports[i].descriptor);
        descriptor_close(&listening->ports[i].mark);
    }
}
