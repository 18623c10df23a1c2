#include "lib/net/reserved_port.h"

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"

static socklen_t make_name(struct address address, uint16_t port, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    struct endpoint endpoint = {address_unwrap(&address), port};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "keyhole/1/port/%s",
                          endpoint_format(&endpoint).text);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int reserved_port_mark(const struct endpoint *endpoint)
{
    struct sockaddr_un name;
    socklen_t length = make_name(endpoint->address, endpoint->port, &name);
    int mark = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (mark >= 0 && (bind(mark, (struct sockaddr *)&name, length) < 0 || listen(mark, 0) < 0))
        descriptor_close(&mark);
    return mark;
}

int reserved_port_listen(const struct endpoint *endpoint, int *mark, struct error *error)
{
    *mark = reserved_port_mark(endpoint);
    if (*mark < 0) {
        error_format_system(error, "cannot listen on %s", endpoint_format(endpoint).text);
        return -1;
    }
    int listener = socket_listen(endpoint, error);
    if (listener < 0)
        descriptor_close(mark);
    return listener;
}

/*
 * A Unix stream socket that has been connected can never be connected again, so the connector
 * gains no way to the machine's Unix sockets. connect() still looks the name up first, and fails
 * with ECONNREFUSED only if nothing listens there.
 */
int reserved_port_open_probe(struct error *error)
{
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        error_format_system(error, "cannot make a socket to find keyhole's own ports");
    descriptor_close(&ends[1]);
    return ends[0];
}

static bool has_mark(int probe, struct address address, uint16_t port)
{
    struct sockaddr_un name;
    socklen_t length = make_name(address, port, &name);
    return connect(probe, (struct sockaddr *)&name, length) == 0 || errno != ECONNREFUSED;
}

bool reserved_port_is_marked(int probe, const struct endpoint *endpoint)
{
    return has_mark(probe, address_as_dialled(&endpoint->address), endpoint->port) ||
           has_mark(probe, (struct address){.family = ADDRESS_IPV4}, endpoint->port) ||
           has_mark(probe, (struct address){.family = ADDRESS_IPV6}, endpoint->port);
}
