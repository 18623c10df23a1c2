#include "sandbox/network/publish/published.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/net/loop.h"
#include "lib/net/socket.h"
#include "sandbox/network/publish/relay.h"
#include "sandbox/runner/channel.h"

enum {
    DRAIN_TIMEOUT = 2000, /* milliseconds */
};

/* A relay says nothing once it is ready, so its channel is readable only when it has gone. */
static bool await_end(const struct published_port *port, int timeout)
{
    return poll(&(struct pollfd){port->channel, POLLIN, 0}, 1, timeout) > 0;
}

struct published_port *published_find(struct published *published, uint16_t host_port)
{
    for (size_t i = published->count; i-- > 0;) {
        if (await_end(&published->ports[i], 0))
            published_remove(published, &published->ports[i]);
    }
    for (size_t i = 0; i < published->count; i++) {
        if (published->ports[i].mapping.host_port == host_port)
            return &published->ports[i];
    }
    return NULL;
}

/* To publish such a port would open the proxy, and no server of the command's. */
static bool check_not_proxy(uint16_t port, const struct listener *sockets, size_t socket_count,
                            struct error *error)
{
    for (size_t i = 0; i < socket_count; i++) {
        struct endpoint local;
        if (sockets[i].kind != LISTENER_TRANSPARENT)
            continue;
        if (!socket_local_endpoint(sockets[i].descriptor, &local))
            return error_system(error, "cannot read the sandbox's ports");
        struct address address = address_as_dialled(&local.address);
        if (local.port == port && address_is_loopback(&address))
            return error_set(error, "in the sandbox that port leads to the proxy, as 80, 443 and "
                                    "host ports do; have the server listen on another");
    }
    return true;
}

static bool start_relay(struct published_port *port, int network, struct error *error)
{
    int ends[2] = {-1, -1};
    port->relay = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (port->relay == 0)
        port_relay_run(port->mapping, network, ends[1]);
    descriptor_close(&ends[1]);
    port->channel = ends[0];
    if (port->relay < 0)
        descriptor_close(&port->channel);
    return port->relay > 0 || error_system(error, "cannot start its relay");
}

struct published_port *published_add(struct published *published, struct port_mapping mapping,
                                     const struct listener *sockets, size_t socket_count,
                                     struct error *error)
{
    REQUIRE(socket_count > 0);
    if (published->count == PUBLISHED_LIMIT) {
        error_format(error, "a sandbox can publish at most %d ports", PUBLISHED_LIMIT);
        return NULL;
    }
    struct published_port *port = &published->ports[published->count];
    port->mapping = mapping;
    if (!check_not_proxy(mapping.port, sockets, socket_count, error) ||
        !start_relay(port, sockets[0].descriptor, error))
        return NULL;
    published->count++;

    struct note note;
    if (channel_expect(port->channel, NOTE_RELAY_READY, &note, error))
        return port;
    if (!error->message[0])
        error_format(error, "its relay ended unexpectedly");
    published_remove(published, port);
    return NULL;
}

void published_remove(struct published *published, struct published_port *port)
{
    kill(port->relay, SIGKILL);
    process_reap(port->relay);
    descriptor_close(&port->channel);
    *port = published->ports[--published->count];
}

void published_close(struct published *published)
{
    for (size_t i = 0; i < published->count; i++)
        shutdown(published->ports[i].channel, SHUT_WR);
    uint64_t deadline = clock_now() + DRAIN_TIMEOUT;
    while (published->count) {
        uint64_t now = clock_now();
        await_end(published->ports, now < deadline ? (int)(deadline - now) : 0);
        published_remove(published, published->ports);
    }
}
