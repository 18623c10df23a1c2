#include "sandbox/network/publish/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"

enum {
    CHUNK_SIZE = 64 * 1024,
};

enum progress {
    PROGRESS_MADE,
    PROGRESS_NONE,
    PROGRESS_FAILED_TO_READ,
    PROGRESS_FAILED_TO_WRITE,
};

static enum side other(enum side side)
{
    return side == SIDE_CLIENT ? SIDE_SERVER : SIDE_CLIENT;
}

void socket_reset(int *socket)
{
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    if (*socket >= 0)
        (void)setsockopt(*socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    descriptor_close(socket);
}

static void finish(struct connection *connection, void (*close_socket)(int *socket))
{
    close_socket(&connection->sockets[SIDE_CLIENT]);
    close_socket(&connection->sockets[SIDE_SERVER]);
    connection->state = CONNECTION_CLOSED;
}

static void dial_next(struct connection *connection)
{
    const struct address addresses[] = {loopback_ipv4, loopback_ipv6};
    int *server = &connection->sockets[SIDE_SERVER];
    while (connection->attempts < COUNT_OF(addresses)) {
        struct sockaddr_storage remote;
        socklen_t length = endpoint_to_socket_address(
            &(struct endpoint){addresses[connection->attempts++], connection->port}, &remote);
        socket_reset(server);
        *server = socket(remote.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (*server >= 0 && socket_set_option(*server, IPPROTO_TCP, TCP_NODELAY, 1) &&
            (connect(*server, (struct sockaddr *)&remote, length) == 0 || errno == EINPROGRESS))
            return;
    }
    finish(connection, socket_reset);
}

void connection_open(struct connection *connection, int client, uint16_t port)
{
    *connection = (struct connection){CONNECTION_DIALLING, port, .sockets = {client, -1}};
    dial_next(connection);
}

/* With no server there, a socket that is given the very port that it dials connects to itself. */
static bool has_reached_server(const struct connection *connection)
{
    int server = connection->sockets[SIDE_SERVER];
    int cause = 0;
    struct endpoint local;
    return getsockopt(server, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) == 0 &&
           cause != ECONNREFUSED && cause != ETIMEDOUT && socket_local_endpoint(server, &local) &&
           local.port != connection->port;
}

static enum progress copy_from(struct connection *connection, enum side side)
{
    static char chunk[CHUNK_SIZE];
    int source = connection->sockets[side];
    int target = connection->sockets[other(side)];
    connection->from[side] = FLOW_READING;
    ssize_t count = recv(source, chunk, sizeof chunk, MSG_PEEK);
    if (count < 0)
        return errno == EAGAIN ? PROGRESS_NONE : PROGRESS_FAILED_TO_READ;
    if (count == 0) {
        connection->from[side] = FLOW_ENDED;
        return shutdown(target, SHUT_WR) == 0 ? PROGRESS_NONE : PROGRESS_FAILED_TO_WRITE;
    }
    ssize_t sent = send(target, chunk, (size_t)count, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        return PROGRESS_FAILED_TO_WRITE;
    if (sent < count)
        connection->from[side] = FLOW_BLOCKED;
    if (sent < 0)
        return PROGRESS_NONE;
    /* MSG_TRUNC drops what has been sent, without copying it again. */
    return recv(source, chunk, (size_t)sent, MSG_TRUNC) == sent ? PROGRESS_MADE
                                                                : PROGRESS_FAILED_TO_READ;
}

static bool pass_on(struct connection *connection, enum side side)
{
    enum progress progress = copy_from(connection, side);
    /* A server may answer and hang up before it has read the whole request. */
    if (progress == PROGRESS_FAILED_TO_WRITE) {
        while (connection->from[other(side)] != FLOW_ENDED &&
               copy_from(connection, other(side)) == PROGRESS_MADE)
            continue;
    }
    return progress == PROGRESS_MADE || progress == PROGRESS_NONE;
}

void connection_fill_poll(const struct connection *connection, struct pollfd waits[SIDE_COUNT])
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        int events = 0;
        if (connection->state == CONNECTION_DIALLING && side == SIDE_SERVER)
            events = POLLOUT;
        else if (connection->state == CONNECTION_OPEN)
            events = (connection->from[side] == FLOW_READING ? POLLIN : 0) |
                     (connection->from[other(side)] == FLOW_BLOCKED ? POLLOUT : 0);
        /* poll() reports a hang-up even where nothing is awaited. */
        waits[side] = (struct pollfd){events ? connection->sockets[side] : -1, (short)events, 0};
    }
}

static void run_dialling(struct connection *connection)
{
    if (has_reached_server(connection))
        connection->state = CONNECTION_OPEN;
    else
        dial_next(connection);
}

static void run_open(struct connection *connection)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (connection->from[side] != FLOW_ENDED && !pass_on(connection, side)) {
            finish(connection, socket_reset);
            return;
        }
    }
    if (connection->from[SIDE_CLIENT] == FLOW_ENDED && connection->from[SIDE_SERVER] == FLOW_ENDED)
        finish(connection, descriptor_close);
}

void connection_advance(struct connection *connection, const struct pollfd waits[SIDE_COUNT])
{
    if (!waits[SIDE_CLIENT].revents && !waits[SIDE_SERVER].revents)
        return;
    if (connection->state == CONNECTION_DIALLING)
        run_dialling(connection);
    else
        run_open(connection);
}

bool connection_owes_client(const struct connection *connection)
{
    return connection->state != CONNECTION_CLOSED && connection->from[SIDE_SERVER] != FLOW_ENDED;
}
