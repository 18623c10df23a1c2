#include "supervisor/control/running.h"

#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/packet.h"
#include "policy/isolation.h"
#include "supervisor/audit_log.h"

static json_t *encode_text(const char *text)
{
    SCOPED(buffer_free) struct buffer encoded = {0};
    encode_percent(&encoded, slice_of(text));
    return json_string(buffer_string(&encoded));
}

static json_t *list_ports(struct published *published)
{
    json_t *ports = json_array();
    /* A copy, since a look-up drops a port whose relay has died. */
    struct published before = *published;
    for (size_t i = 0; i < before.count; i++) {
        struct port_mapping mapping = before.ports[i].mapping;
        if (published_find(published, mapping.host_port))
            (void)json_array_append_new(
                ports, json_pack("{sisi}", "host_port", mapping.host_port, "port", mapping.port));
    }
    return ports;
}

json_t *running_describe(const struct caller *caller)
{
    const struct running_sandbox *running = caller->options->running;
    if (!running)
        return json_object();
    json_t *command = json_array();
    for (size_t i = 0; i < running->launch->command.count; i++)
        (void)json_array_append_new(command, encode_text(running->launch->command.items[i]));
    return json_pack("{sososssIso}", "folder", encode_text(running->folder), "command", command,
                     "isolation", isolation_name(running->launch->isolation), "started",
                     (json_int_t)running->started, "ports", list_ports(running->published));
}

/* The arguments are left out, as a request's query is: they may hold a key. */
static bool log_exec(const struct caller *caller, const json_t *request, struct error *error)
{
    SCOPED(buffer_free) struct buffer program = {0};
    decode_percent(&program, slice_of(protocol_string(request, "program")), false);
    struct audit_action action = {.event = "exec",
                                  .sandbox = slice_of(caller->options->sandbox),
                                  .detail = buffer_slice(&program),
                                  .outcome = "started",
                                  .by = &caller->identity};
    return audit_log_try_action(supervisor_log(caller->supervisor), &action, error) ||
           error_wrap(error, "the audit log cannot be written");
}

static bool hand_over(struct caller *caller, struct sandbox *sandbox, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a channel");
    SCOPED_DESCRIPTOR inner = ends[0];
    SCOPED_DESCRIPTOR outer = ends[1];
    SCOPED(buffer_free) struct buffer reply = {0};
    protocol_encode(&reply, json_object());
    return sandbox_exec(sandbox, inner, error) &&
           (packet_send(caller->connection, buffer_slice(&reply), outer) ||
            error_system(error, "cannot pass the channel on"));
}

json_t *running_exec(struct caller *caller, const json_t *request)
{
    const struct running_sandbox *running = caller->options->running;
    if (!running)
        return protocol_failure("it has no sandbox");
    /* This reply bypasses the stream, and must not overtake another. */
    if (stream_backlog(caller->stream))
        return protocol_failure("earlier replies are unread");
    struct error error;
    bool ok = log_exec(caller, request, &error) && hand_over(caller, running->sandbox, &error);
    return ok ? NULL : protocol_failure(error.message);
}

static bool read_port(const json_t *request, const char *key, uint16_t *port)
{
    uint64_t number = protocol_number(request, key);
    *port = (uint16_t)number;
    return number > 0 && number <= UINT16_MAX;
}

json_t *running_publish(const struct caller *caller, const json_t *request)
{
    const struct supervisor_options *options = caller->options;
    struct publish_request wanted = {.is_closing = json_is_true(json_object_get(request, "close")),
                                     .by = &caller->identity};
    if (!options->publish)
        return protocol_failure("it has no sandbox");
    if (!read_port(request, "host_port", &wanted.mapping.host_port) ||
        !read_port(request, "port", &wanted.mapping.port))
        return protocol_failure("a port is a number from 1 to 65535");
    struct error error;
    bool ok = options->publish(options->context, &wanted, &error);
    return ok ? json_object() : protocol_failure(error.message);
}
